"""Nested state as safetensors, so that loading it runs no code."""

import json
from typing import Any, TypeVar

import numpy as np
import safetensors.numpy

Kind = TypeVar("Kind", bound=type)

_OUTLINE = "outline"
_KINDS: dict[str, Any] = {"tuple": lambda *items: items, "list": lambda *items: list(items)}


def saveable(kind: Kind) -> Kind:
    """Allow a named tuple in a state."""
    _KINDS[f"{kind.__module__}.{kind.__name__}"] = kind
    return kind


def to_bytes(state: Any) -> bytes:
    """Serialise arrays and JSON's scalars, nested in lists, tuples and dicts."""
    arrays: dict[str, np.ndarray] = {}

    def outline(part: Any) -> Any:
        if isinstance(part, np.ndarray):
            arrays[name := str(len(arrays))] = np.asarray(part, order="C")
            return {"array": name}
        if isinstance(part, dict):
            return {"dict": [[key, outline(each)] for key, each in part.items()]}
        if isinstance(part, list | tuple):
            kind = type(part)
            name = f"{kind.__module__}.{kind.__name__}".removeprefix("builtins.")
            if name not in _KINDS:
                raise TypeError(f"{name} is not saveable")
            return {name: [outline(each) for each in part]}
        return part

    text = json.dumps(outline(state))
    return safetensors.numpy.save(arrays | {_OUTLINE: np.frombuffer(text.encode(), np.uint8)})


def from_bytes(content: bytes) -> Any:
    arrays = safetensors.numpy.load(content)

    def built(outline: Any) -> Any:
        if not isinstance(outline, dict):
            return outline
        ((kind, parts),) = outline.items()
        if kind == "array":
            return arrays[parts].copy()
        if kind == "dict":
            return {key: built(each) for key, each in parts}
        return _KINDS[kind](*map(built, parts))

    return built(json.loads(arrays[_OUTLINE].tobytes()))


def fill(targets: Any, sources: Any) -> None:
    """Copy saved arrays into those that kernels and views already point at."""
    for target, source in zip(targets, sources, strict=True):
        target[...] = source
