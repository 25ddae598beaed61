"""The base of every settings class: strict about keys, with one-line errors."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from inspect import Parameter, Signature
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from rewardlab.core.errors import InputError, unknown

_STORED = "stored"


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
            raise InputError(f"the key {name!r} is given twice, the second time as {key!r}")
        found[name] = value
    return found


@dataclass(frozen=True)
class AbsentMeans:
    """Marks a setting that stored runs may lack, with the value under which they behaved.

    Give this to every new setting of a run. At that value it is left out of the run's identity, so
    stored runs keep their folders. At any other value, a new default too, the run is another one.
    """

    value: Any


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
    def stored(cls, content: Mapping[str, Any]) -> Self:
        """Read what any release has stored. Other keys may stand beside the settings."""
        own = {key: content[key] for key in content.keys() & cls.model_fields}
        return cls.model_validate(own, context=_STORED)

    @model_validator(mode="before")
    @classmethod
    def _with_absent_values(cls, values: Any, info: ValidationInfo) -> Any:
        is_stored = info.context == _STORED and isinstance(values, dict)
        return _absent_values(cls) | values if is_stored else values

    @classmethod
    def unknown_key(cls, key: str) -> InputError:
        return unknown("key", key, cls.model_fields)


def identity(value: Any) -> Any:
    """Return settings as plain data, without those that are as if they were absent."""
    if isinstance(value, list):
        return [identity(each) for each in value]
    if isinstance(value, dict):
        return {key: identity(each) for key, each in value.items()}
    if not isinstance(value, Settings):
        return value
    absent = _absent_values(type(value))
    return {
        name: identity(each)
        for name, each in vars(value).items()
        if name not in absent or each != absent[name]
    }


@cache
def _absent_values(kind: type[Settings]) -> dict[str, Any]:
    return {
        name: mark.value
        for name, field in kind.model_fields.items()
        for mark in field.metadata
        if isinstance(mark, AbsentMeans)
    }


def with_keywords(signature: Signature, keywords: Iterable[Parameter]) -> Signature:
    """Return a function's signature with further keywords, in front of any `**options`."""
    parameters = [*signature.parameters.values(), *keywords]
    return signature.replace(parameters=sorted(parameters, key=lambda each: each.kind))
