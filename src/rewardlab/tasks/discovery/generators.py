"""Stand-ins for NumPy's and Python's random generators, which fork where those would draw."""

import math
import random
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from numbers import Real
from typing import Any, NoReturn
from unittest.mock import patch

import numpy as np

from rewardlab.tasks.discovery.forks import Forks, NotFinite


def _continuous(*arguments: Any, **settings: Any) -> NoReturn:
    raise NotFinite("it computes with a continuous random number")


class Uniform:
    """`shift + scale * u`, where u is known only to lie in a range that comparisons narrow."""

    __array_ufunc__ = None  # so that an array leaves a comparison to this class

    def __init__(
        self, forks: Forks, span: list[float], scale: float = 1.0, shift: float = 0.0
    ) -> None:
        self._forks, self._span, self._scale, self._shift = forks, span, scale, shift

    def _piece(self, bounds: list[float]) -> int:
        """Return how many of these rising bounds lie below the value."""
        low, high = self._span
        cuts = ((each - self._shift) / self._scale for each in bounds)
        edges = [low, *(low if cut < low else high if cut > high else cut for cut in cuts), high]
        piece = self._forks.by_chances([after - before for before, after in pairwise(edges)])
        self._span[:] = edges[piece : piece + 2]
        return piece

    def __lt__(self, other: Any) -> Any:
        if isinstance(other, np.ndarray):
            bounds = np.unique(other)
            return np.searchsorted(bounds, other) >= self._piece(bounds.tolist())
        if not isinstance(other, Real):
            _continuous()
        return self._piece([float(other)]) == 0 if math.isfinite(other) else float(other) > 0

    def __gt__(self, other: Any) -> Any:
        return (self < other) ^ True

    __le__, __ge__ = __lt__, __gt__

    def __mul__(self, factor: Any) -> "Uniform":
        if not (isinstance(factor, Real) and float(factor) > 0):
            _continuous()
        return Uniform(
            self._forks, self._span, self._scale * float(factor), self._shift * float(factor)
        )

    def __add__(self, shift: Any) -> "Uniform":
        if not isinstance(shift, Real):
            _continuous()
        return Uniform(self._forks, self._span, self._scale, self._shift + float(shift))

    def __sub__(self, shift: Any) -> "Uniform":
        return self + -shift

    def __int__(self) -> int:
        if self._shift < 0 or self._scale > 1e4:
            _continuous()
        first = math.floor(self._shift)
        return first + self._piece([*range(first + 1, math.ceil(self._shift + self._scale))])

    __rmul__, __radd__, __floor__ = __mul__, __add__, __int__
    __float__ = __bool__ = __neg__ = __abs__ = __round__ = __reduce_ex__ = _continuous
    __rsub__ = __truediv__ = __rtruediv__ = __pow__ = __eq__ = __ne__ = _continuous


class _Generator:
    def __init__(self, forks: Forks) -> None:
        self._forks = forks

    def __getattr__(self, name: str) -> Callable[..., NoReturn]:
        if name.startswith("_"):
            raise AttributeError(name)

        def refuse(*arguments: Any, **settings: Any) -> NoReturn:
            raise NotFinite(f"it draws random numbers with {name}(), whose values cannot be listed")

        return refuse

    def seed(self, seed: Any = None) -> None:
        if seed is not None:
            raise NotFinite("it seeds a generator with a number of its own")

    def _uniform(self, low: Any = 0.0, high: Any = 1.0) -> Any:
        return Uniform(self._forks, [0.0, 1.0]) * (high - low) + low

    def _weighted(self, weights: Any) -> int:
        return self._forks.by_chances([float(each) for each in weights])

    def _distinct(self, count: int, size: int) -> list[int]:
        left = list(range(count))
        return [left.pop(self._forks.evenly(len(left))) for _ in range(size)]

    def shuffle(self, items: Any) -> None:
        order = self._distinct(len(items), len(items))
        items[:] = items[order] if isinstance(items, np.ndarray) else [items[at] for at in order]


def _repeated(draw: Callable[[], Any], size: Any, kind: Any) -> Any:
    if size is None:
        return draw()
    values = np.empty(size, kind)
    for place in np.ndindex(values.shape):
        values[place] = draw()
    return values


class NumpyGenerator(_Generator):
    """It serves as a `Generator`, as a `RandomState` and as the module `np.random`."""

    def random(self, size: Any = None) -> Any:
        return _repeated(self._uniform, size, object)

    random_sample = random

    def rand(self, *shape: int) -> Any:
        return self.random(shape or None)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        return _repeated(lambda: self._uniform(low, high), size, object)

    def integers(
        self,
        low: Any,
        high: Any = None,
        size: Any = None,
        dtype: Any = np.int64,
        endpoint: bool = False,
    ) -> Any:
        low, high = (0, low) if high is None else (low, high)
        counts = np.asarray(high) - low + endpoint
        counts = counts if size is None else np.broadcast_to(counts, size)
        ways = np.reshape([self._forks.evenly(int(each)) for each in counts.flat], counts.shape)
        return (ways + low).astype(dtype)[()]

    def randint(self, low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
        drawn = self.integers(low, high, size, dtype)
        return drawn if np.ndim(drawn) else int(drawn)

    def choice(self, a: Any, size: Any = None, replace: bool = True, p: Any = None) -> Any:
        items = np.asarray(a) if np.ndim(a) else np.arange(a)
        weights = np.ones(len(items)) if p is None else np.array(p, float)

        def draw() -> int:
            weights[index := self._weighted(weights)] *= replace
            return index

        return items[_repeated(draw, size, int)]

    def permutation(self, x: Any) -> Any:
        self.shuffle(items := np.array(x) if np.ndim(x) else np.arange(x))
        return items

    def binomial(self, n: int, p: float, size: Any = None) -> Any:
        chances = [math.comb(n, k) * p**k * (1 - p) ** (n - k) for k in range(n + 1)]
        return _repeated(lambda: self._forks.by_chances(chances), size, int)


class PythonGenerator(_Generator):
    def random(self) -> Any:
        return self._uniform()

    def uniform(self, a: Any, b: Any) -> Any:
        return self._uniform(a, b)

    def choice(self, seq: Any) -> Any:
        return seq[self._forks.evenly(len(seq))]

    def randrange(self, *bounds: int) -> int:
        return self.choice(range(*bounds))

    def randint(self, a: int, b: int) -> int:
        return self.randrange(a, b + 1)

    def sample(self, population: Any, k: int) -> list[Any]:
        return [population[at] for at in self._distinct(len(population), k)]

    def choices(self, population: Any, weights: Any = None, *, k: int = 1) -> list[Any]:
        chances = [1] * len(population) if weights is None else weights
        return [population[self._weighted(chances)] for _ in range(k)]


@contextmanager
def forking_globals(numpy: NumpyGenerator, python: PythonGenerator) -> Iterator[None]:
    """Let the modules `random` and `np.random` fork, and every generator made with no seed."""
    new_generator = np.random.default_rng

    def default_rng(seed: Any = None) -> Any:
        return numpy if seed is None else new_generator(seed)

    with ExitStack() as stack:
        for module, kind, own in (
            (np.random, np.random.RandomState, numpy),
            (random, random.Random, python),
        ):
            names = (name for name in dir(kind) if name[0] != "_" and hasattr(module, name))
            drawing = {name: getattr(own, name) for name in names if "state" not in name}
            stack.enter_context(patch.multiple(module, **drawing))
        stack.enter_context(patch.object(np.random, "default_rng", default_rng))
        yield
