"""A reward written in Python: a NumPy function whose parameters name what it reads."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import cloudpickle
import numpy as np

from rewardlab.core.errors import InputError
from rewardlab.core.usercode import blaming, pickled_by_value, resolve


@dataclass(frozen=True)
class Function:
    reference: str
    names: tuple[str, ...]
    code: Callable[..., Any] = field(compare=False)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the code itself, as another process could not import a lambda or a user's file."""
        return _unpickled, (self.reference, self.names, pickled_by_value(self.code))

    def __call__(self, shape: tuple[int, ...], *values: Any) -> np.ndarray:
        size = math.prod(shape)
        with blaming(self.reference):
            paid = self.code(**dict(zip(self.names, values, strict=True)))
        result = np.asarray(paid)
        if result.dtype.kind not in "biuf" or result.shape not in ((), (size,)):
            found = f"the shape {result.shape}" if result.ndim else f"{paid!r:.40}"
            raise InputError(f"{self.reference} must return a number for each step, not {found}")
        return np.broadcast_to(result.astype(np.float64), size).reshape(shape)


def _unpickled(reference: str, names: tuple[str, ...], code: bytes) -> Function:
    return Function(reference, names, cloudpickle.loads(code))


def load_function(reference: str, is_known: Callable[[str], bool]) -> Function:
    """Load a user's reward. A parameter with a default keeps it, unless its name is a known one."""
    code = resolve(reference)
    if not callable(code):
        raise InputError(f"{reference} is not a function")
    names = []
    for name, parameter in inspect.signature(code).parameters.items():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise InputError(
                f"{reference}: each parameter must be the name of one fact, so remove {parameter}"
            )
        if parameter.default is parameter.empty or is_known(name):
            names.append(name)
    return Function(reference, tuple(names), code)
