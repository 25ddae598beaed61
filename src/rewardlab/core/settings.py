"""The base of every settings class: strict about keys, with one-line errors."""

import re
from collections.abc import Collection, Mapping
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from rewardlab.core.errors import InputError, unknown


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("input should be a number")
    return value


Whole = Annotated[int, BeforeValidator(_not_a_flag)]
Real = Annotated[float, BeforeValidator(_not_a_flag)]


def respelt(values: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    """Respell each key that differs from one of `names` only in case, or by - or a space for _."""
    found: dict[str, Any] = {}
    for key, value in values.items():
        plain = re.sub("[- ]", "_", str(key).lower())
        if (name := plain if plain in names else key) in found:
            raise InputError(f"the key {name!r} stands twice, the second time as {key!r}")
        found[name] = value
    return found


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def checked(cls, values: Mapping[str, Any]) -> Self:
        """Validate the user's values, and name the key at fault."""
        values = respelt(values, cls.model_fields)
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
