"""Stand-ins for step counters and tallies, which show whether a state can do without them."""

import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from rewardlab.tasks.discovery.forks import Forks, Interruption

Field = tuple[int, str]  # a layer of the environment, and the name of its attribute
_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")
_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")


class Needed(Interruption):
    """What happens depends on these fields, so they belong to the state."""

    def __init__(self, *fields: Field) -> None:
        self.fields = fields


class Timed:
    """A number that follows from a step counter, with its value on every step at once.

    Where the environment needs one plain value, the step forks by time.
    """

    __array_ufunc__ = None

    def __init__(self, forks: Forks, field: Field, values: np.ndarray) -> None:
        self._forks, self.field, self.values = forks, field, values

    def plain(self) -> Any:
        return self._forks.by_time(self.values).item()

    def _combined(self, operation: Callable[..., Any], other: Any, is_right: bool) -> Any:
        if isinstance(other, Tally):
            return other
        if not isinstance(other, Timed | int | float | np.number | np.bool_):
            pair = self.plain(), other
            return operation(*(pair[::-1] if is_right else pair))
        # NumPy adds two truth values as `or` does.
        own = self.values + 0 if self.values.dtype == bool else self.values
        pair = own, other.values if isinstance(other, Timed) else other
        with np.errstate(all="ignore"):
            return Timed(self._forks, self.field, operation(*(pair[::-1] if is_right else pair)))

    def __bool__(self) -> bool:
        return bool(self._forks.by_time(self.values != 0))

    def __float__(self) -> float:
        return float(self.plain())

    def __int__(self) -> int:
        return int(self.plain())

    def __hash__(self) -> int:
        return hash(self.plain())

    def __reduce_ex__(self, protocol: Any) -> NoReturn:
        raise Needed(self.field)

    __index__ = __int__


class Tally:
    """A total or a history that may be added to. Any other use shows that it is needed."""

    __array_ufunc__ = None

    def __init__(self, field: Field) -> None:
        self.field = field

    def _added_to(self, *other: Any) -> "Tally":
        return self

    def _read(self, *arguments: Any) -> NoReturn:
        raise Needed(self.field)

    def __getattr__(self, name: str) -> NoReturn:
        raise Needed(self.field)

    append = extend = _added_to
    __bool__ = __float__ = __int__ = __index__ = __len__ = __iter__ = __contains__ = _read
    __getitem__ = __hash__ = __reduce_ex__ = __str__ = __repr__ = _read


def _timed_method(name: str, is_right: bool) -> Callable[[Timed, Any], Any]:
    return lambda self, other: self._combined(getattr(operator, name), other, is_right)


for _name in _ARITHMETIC:
    for _side in ("", "r"):
        setattr(Timed, f"__{_side}{_name}__", _timed_method(_name, bool(_side)))
        setattr(Tally, f"__{_side}{_name}__", Tally._added_to)
for _name in _COMPARISONS:
    setattr(Timed, f"__{_name}__", _timed_method(_name, False))
    setattr(Tally, f"__{_name}__", Tally._read)
