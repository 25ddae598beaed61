"""Stand-ins for step counters and totals, which show whether a state can do without them."""

import operator
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from rewardlab.tasks.discovery.forks import MOST_OUTCOMES, Forks, Interruption, Times
from rewardlab.tasks.fields import Field

_BINARY = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor")
_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
_WRITES = ("append", "appendleft", "extend", "add", "update", "clear", "fill", "__setitem__")
_READS = ("bool", "float", "int", "index", "len", "iter", "contains", "hash", "str", "repr")
_STATISTICS = ("sum", "mean", "median", "std", "min", "max", "round", "clip")
_NUMBERS = (int, float, np.number, np.bool_)
_MOST_RESULTS = 64


class FieldIsState(Interruption):
    """What happens depends on these fields, so they belong to the state."""

    def __init__(self, *fields: Field) -> None:
        self.fields = fields


def times_of(mask: np.ndarray) -> Times:
    return int.from_bytes(np.packbits(mask, bitorder="little"), "little")


class Unread:
    """A value that may be written to and computed with. Using a result raises `FieldIsState`."""

    def __init__(self, field: Field, value: Any) -> None:
        self.field, self.value = field, value

    def __array_ufunc__(self, *arguments: Any, out: Any = None, **settings: Any) -> "Unread":
        return self._read() if out else self._derived()

    def __array_function__(self, function: Any, *arguments: Any) -> "Unread":
        return self._derived() if function.__name__ in _STATISTICS else self._read()

    def _derived(self, *arguments: Any) -> "Unread":
        return self if type(self) is Unread else Unread(self.field, self.value)

    def _written(self, *arguments: Any, **settings: Any) -> None:
        pass

    def _read(self, *arguments: Any) -> NoReturn:
        raise FieldIsState(self.field)

    __getattr__ = __format__ = __reduce_ex__ = _read
    __neg__ = __abs__ = __round__ = __getitem__ = copy = get = _derived


class Timed:
    """A number that follows from a step counter, with its value on every step at once.

    Where the environment needs one plain value, the step forks by time.
    """

    __array_ufunc__ = None

    def __init__(self, forks: Forks, field: Field, values: np.ndarray) -> None:
        self._forks, self.field, self.values = forks, field, values
        self.value = values[0].item()
        self._results: dict[Any, Timed] = {}  # as each step repeats the same arithmetic

    @cached_property
    def _distinct(self) -> list[tuple[Any, Times]]:
        """Each value with the times that give it, in the order of time."""
        _, firsts = np.unique(self.values, return_index=True)
        if len(firsts) > MOST_OUTCOMES:
            raise FieldIsState(self.field)
        values = self.values[np.sort(firsts)]
        return [(value.item(), times_of(self.values == value)) for value in values]

    def plain(self) -> Any:
        if len(self._distinct) > 1:
            self._forks.counters_read.add(self.field)
        return self._forks.by_time(self._distinct)

    def when_true(self) -> Times:
        return sum(times for value, times in self._truth._distinct if value)

    def stored(self, times: Times) -> Any:
        """Return what a later step may know of this number, if it was computed at such a time."""
        if self.values.dtype == bool or (self.values[:-1] == self.values[0]).all():
            values = [value for value, when in self._distinct if when & times]
            if len(values) == 1:
                return values[0]
        return Unread(self.field, self.value)

    @cached_property
    def _truth(self) -> "Timed":
        return Timed(self._forks, self.field, self.values != 0)

    def combined(self, operation: Callable[..., Any], other: Any, is_right: bool) -> Any:
        if isinstance(other, Unread):
            return other
        if not isinstance(other, (Timed, *_NUMBERS)):
            pair = self.plain(), other
            return operation(*(pair[::-1] if is_right else pair))
        theirs: Any = other.values if isinstance(other, Timed) else other
        key = operation, is_right, type(other), other if theirs is other else theirs.tobytes()
        if key not in self._results:
            if len(self._results) > _MOST_RESULTS:
                self._results.clear()
            # NumPy adds two truth values as `or` does.
            is_sum = self.values.dtype == bool and not operation.__name__.endswith("_")
            pair = self.values + 0 if is_sum else self.values, theirs
            with np.errstate(all="ignore"):
                values = operation(*(pair[::-1] if is_right else pair))
            self._results[key] = Timed(self._forks, self.field, values)
        return self._results[key]

    def __bool__(self) -> bool:
        return self._truth.plain()

    def __neg__(self) -> Any:
        return self.combined(operator.sub, 0, True)

    def __format__(self, format_spec: str) -> str:
        return format(self.plain(), format_spec)


class History(Unread):
    """A list that grows by as many items on each step, so that its length is a step counter."""

    def __init__(self, length: Timed | Unread) -> None:
        super().__init__(length.field, [])
        self.length: Any = length

    def __iter__(self) -> Iterator[Unread]:
        """One unread item serves for all, so that their sum is unread too."""
        return iter([self._derived()])

    def append(self, item: Any) -> None:
        self.length += 1

    def __len__(self) -> int:
        return int(self.length)

    def __bool__(self) -> bool:
        return bool(self.length)

    extend = __iadd__ = Unread._read

    def clear(self) -> None:
        self.length = 0


def _combining(name: str, is_right: bool) -> Callable[[Timed, Any], Any]:
    operation = getattr(operator, f"__{name}__")
    return lambda self, other: self.combined(operation, other, is_right)


def _converting(convert: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *arguments: convert(self.plain(), *arguments)


for _name in (*_BINARY, *_COMPARISONS):
    for _side in ("", "r") if _name in _BINARY else ("",):
        setattr(Timed, f"__{_side}{_name}__", _combining(_name, bool(_side)))
        setattr(Unread, f"__{_side}{_name}__", Unread._derived)
for _convert in (float, int, operator.index, hash, str, repr, abs, round):
    setattr(Timed, f"__{_convert.__name__}__", _converting(_convert))
for _name in _READS:
    setattr(Unread, f"__{_name}__", Unread._read)
for _name in _WRITES:
    setattr(Unread, _name, Unread._written)
