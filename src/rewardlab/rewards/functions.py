"""A reward written in Python: a NumPy function whose parameters name what it reads."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rewardlab.core.errors import InputError
from rewardlab.core.usercode import blaming, resolve


@dataclass(frozen=True)
class Function:
    reference: str
    names: tuple[str, ...]
    code: Callable[..., Any] = field(compare=False)

    def __call__(self, shape: tuple[int, ...], *values: Any) -> np.ndarray:
        """Facts go in as flat copies, which the function is free to change."""
        arguments = (
            np.array(value).ravel() if np.ndim(value) else float(value) for value in values
        )
        size = int(np.prod(shape))
        with blaming(self.reference):
            paid = self.code(**dict(zip(self.names, arguments, strict=True)))
        result = np.asarray(paid)
        if result.dtype.kind not in "biuf" or result.shape not in ((), (size,)):
            found = f"the shape {result.shape}" if result.ndim else f"{paid!r:.40}"
            raise InputError(f"{self.reference} must return a number for each step, not {found}")
        return np.broadcast_to(result.astype(np.float64), size).reshape(shape)


def load_function(reference: str, is_known: Callable[[str], bool]) -> Function:
    """Load a user's reward. A parameter with a default keeps it, unless its name is a known one."""
    code = resolve(reference)
    if not callable(code):
        raise InputError(f"{reference} is not a function")
    names = []
    for name, parameter in inspect.signature(code).parameters.items():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise InputError(
                f"{reference}: each parameter must name a fact, and {parameter} cannot"
            )
        if parameter.default is parameter.empty or is_known(name):
            names.append(name)
    return Function(reference, tuple(names), code)
