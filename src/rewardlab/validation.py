"""The base of every settings class: strict about keys, with one-line errors."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from rewardlab.errors import InputError, unknown


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("input should be a number")
    return value


Whole = Annotated[int, BeforeValidator(_not_a_flag)]
Real = Annotated[float, BeforeValidator(_not_a_flag)]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def checked(cls, values: Mapping[str, Any]) -> Self:
        """Validate the user's values, and name the key at fault."""
        if cls.model_config["extra"] == "forbid":
            for key in values:
                if key not in cls.model_fields:
                    raise cls.unknown_key(key)
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            key = ".".join(str(part) for part in first["loc"])
            reason = first["msg"].removeprefix("Value error, ")
            if first["type"] == "missing":
                raise InputError(f"the key {key!r} is required") from None
            reason = reason[0].lower() + reason[1:]
            raise InputError(f"{key} = {first['input']!r:.60}: {reason}") from None

    @classmethod
    def unknown_key(cls, key: str) -> InputError:
        return unknown("key", key, cls.model_fields)
