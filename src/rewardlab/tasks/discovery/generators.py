"""Stand-ins for NumPy's and Python's random generators, which fork where those would draw."""

import math
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from itertools import chain, pairwise, repeat
from typing import Any

import numpy as np

from rewardlab.tasks.discovery.forks import MOST_OUTCOMES, ROUNDING, Forks, NotFinite
from rewardlab.tasks.discovery.uniform import Uniform
from rewardlab.tasks.fields import GENERATORS, owner_of

_NEW_GENERATOR = np.random.default_rng
_MODULES = {np.random.RandomState: np.random, random.Random: random}


def _log_comb(n: float, k: float) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


def _binomial(k: int, n: float, p: float) -> float:
    if not 0 < p < 1:
        return k == n * p
    return math.exp(_log_comb(n, k) + k * math.log(p) + (n - k) * math.log1p(-p)) if k <= n else 0


def _poisson(k: int, mean: float) -> float:
    return math.exp(k * math.log(mean) - mean - math.lgamma(k + 1)) if mean else k == 0


def _geometric(k: int, p: float) -> float:
    return p * (1 - p) ** (k - 1) if k else 0


def _negative_binomial(k: int, n: float, p: float) -> float:
    return math.exp(_log_comb(k + n - 1, k) + n * math.log(p)) * (1 - p) ** k


def _hypergeometric(k: int, good: int, bad: int, size: int) -> float:
    ways = math.comb(good, k) * math.comb(bad, size - k) if k <= size else 0
    return ways / math.comb(good + bad, size)


@lru_cache(maxsize=4096)
def _listed(mass: Callable[..., float], *parameters: float) -> list[float]:
    """List a probability mass function from 0 up, until its tail is no more than rounding."""
    masses, total = list[float](), 0.0
    while total < 0.5 or masses[-1] > ROUNDING:
        if len(masses) > 10 * MOST_OUTCOMES:
            raise NotFinite(f"one step has over {MOST_OUTCOMES:,} outcomes")
        masses.append(mass(len(masses), *parameters))
        total += masses[-1]
    return masses


def _elementwise(draw: Callable[..., Any], kind: Any, size: Any, *parameters: Any) -> Any:
    """Draw once for each entry of the broadcast parameters, as NumPy does."""
    if size is None and not any(isinstance(each, np.ndarray | list | tuple) for each in parameters):
        return draw(*parameters)
    shape = np.broadcast_shapes(*map(np.shape, parameters)) if size is None else size
    values = np.empty(shape, kind)
    columns = [np.broadcast_to(parameter, values.shape) for parameter in parameters]
    for place in np.ndindex(values.shape):
        values[place] = draw(*(column.item(place) for column in columns))
    return values[()]


class _Forking:
    def __init__(self, forks: Forks) -> None:
        self._forks = forks

    def seed(self, seed: Any = None) -> None:
        if seed is not None:
            raise NotFinite("it seeds a generator with a number of its own")

    def _uniform(self, low: Any = 0.0, high: Any = 1.0) -> Any:
        return Uniform(self._forks, [0.0, 1.0]) * (high - low) + low

    def _weighted(self, weights: Any) -> int:
        return self._forks.by_weights([float(weight) for weight in weights])

    def _counted(self, mass: Callable[..., float], *parameters: Any) -> int:
        plain = (int(number) if number == int(number) else float(number) for number in parameters)
        return self._forks.by_weights(_listed(mass, *plain))

    def _distinct(self, count: int, size: int) -> list[int]:
        left = list(range(count))
        return [left.pop(self._forks.evenly(len(left))) for _ in range(size)]

    def shuffle(self, items: Any) -> None:
        order = self._distinct(len(items), len(items))
        items[:] = items[order] if isinstance(items, np.ndarray) else [items[at] for at in order]


class _NumpyForking(_Forking):
    """It has the methods of both `Generator` and `RandomState`."""

    def random(self, size: Any = None, dtype: Any = float) -> Any:
        return _elementwise(self._uniform, object, size)

    random_sample = random

    def rand(self, *shape: int) -> Any:
        return self.random(shape or None)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        return _elementwise(self._uniform, object, size, low, high)

    def integers(
        self,
        low: Any,
        high: Any = None,
        size: Any = None,
        dtype: Any = np.int64,
        endpoint: bool = False,
    ) -> Any:
        def draw(low: Any, high: Any) -> Any:
            return np.dtype(dtype).type(int(low) + self._forks.evenly(int(high - low) + endpoint))

        return _elementwise(draw, dtype, size, *((0, low) if high is None else (low, high)))

    def randint(self, low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
        drawn = self.integers(low, high, size, dtype)
        return drawn if np.ndim(drawn) else int(drawn)

    def choice(self, a: Any, size: Any = None, replace: bool = True, p: Any = None) -> Any:
        items = np.asarray(a) if np.ndim(a) else np.arange(a)
        weights = np.ones(len(items)) if p is None else np.array(p, float)

        def draw() -> int:
            weights[index := self._weighted(weights)] *= replace
            return index

        return items[_elementwise(draw, int, size)]

    def permutation(self, x: Any) -> Any:
        self.shuffle(items := np.array(x) if np.ndim(x) else np.arange(x))
        return items

    def binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        return _elementwise(partial(self._counted, _binomial), int, size, n, p)

    def poisson(self, lam: Any = 1.0, size: Any = None) -> Any:
        return _elementwise(partial(self._counted, _poisson), int, size, lam)

    def geometric(self, p: Any, size: Any = None) -> Any:
        return _elementwise(partial(self._counted, _geometric), int, size, p)

    def negative_binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        return _elementwise(partial(self._counted, _negative_binomial), int, size, n, p)

    def hypergeometric(self, ngood: Any, nbad: Any, nsample: Any, size: Any = None) -> Any:
        draw = partial(self._counted, _hypergeometric)
        return _elementwise(draw, int, size, ngood, nbad, nsample)

    def multinomial(self, n: int, pvals: Any) -> np.ndarray:
        counts, left = np.zeros(len(pvals), int), 1.0
        for index, p in enumerate(pvals[:-1]):
            counts[index] = self.binomial(n - counts.sum(), min(p / left, 1) if left > 0 else 0)
            left -= p
        counts[-1] = n - counts.sum()
        return counts


class _PythonForking(_Forking):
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

    def getrandbits(self, k: int) -> int:
        return self._forks.evenly(2**k)

    def sample(self, population: Any, k: int, *, counts: Any = None) -> list[Any]:
        if counts is not None:
            population = [*chain.from_iterable(map(repeat, population, counts))]
        return [population[at] for at in self._distinct(len(population), k)]

    def choices(
        self, population: Any, weights: Any = None, *, cum_weights: Any = None, k: int = 1
    ) -> list[Any]:
        if cum_weights is not None:
            weights = [after - before for before, after in pairwise([0, *cum_weights])]
        weights = [1] * len(population) if weights is None else weights
        return [population[self._weighted(weights)] for _ in range(k)]


class GeneratorStandIn:
    """Takes the place of every generator of one class. It forks, unless it is told to sample."""

    def __init__(self, kind: type, forks: Forks) -> None:
        self._make: Any = _NEW_GENERATOR if kind is np.random.Generator else kind
        self._forking = (_PythonForking if kind is random.Random else _NumpyForking)(forks)
        self._kind, self._seed, self._real, self.calls = kind, None, None, 0

    def sample_with(self, seed: Any) -> None:
        """Draw real numbers from this seed, or with None, fork again."""
        self._seed, self._real = seed, None

    def _call(self, name: str, *arguments: Any, **settings: Any) -> Any:
        self.calls += 1
        if self._seed is not None:
            self._real = self._real or self._make(self._seed)
            return getattr(self._real, name)(*arguments, **settings)
        if not hasattr(self._forking, name):
            raise NotFinite(f"it draws random numbers with {name}(), whose values cannot be listed")
        return getattr(self._forking, name)(*arguments, **settings)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_") or not hasattr(self._kind, name):
            raise AttributeError(name)
        return vars(self).setdefault(name, partial(self._call, name))


class Generators:
    def __init__(self, forks: Forks) -> None:
        self._stand_ins: dict[type, GeneratorStandIn] = {
            kind: GeneratorStandIn(kind, forks) for kind in GENERATORS
        }

    @property
    def calls(self) -> int:
        return sum(stand_in.calls for stand_in in self._stand_ins.values())

    def sample_with(self, seed: int | None) -> None:
        for number, stand_in in enumerate(self._stand_ins.values()):
            stand_in.sample_with(None if seed is None else (3 * seed + number) % 2**32)

    def stand_in_for(self, value: Any) -> Any:
        """Return what replaces a real generator or one of its methods, or else None."""
        owner = owner_of(value)
        for kind, stand_in in self._stand_ins.items():
            if isinstance(owner, kind):
                return stand_in if owner is value else getattr(stand_in, value.__name__)
        return None

    @contextmanager
    def in_modules(self) -> Iterator[None]:
        """Stand in for the modules `random` and `np.random`, and for a generator with no seed."""

        def default_rng(seed: Any = None) -> Any:
            is_ours = seed is None or isinstance(seed, GeneratorStandIn)
            return self._stand_ins[np.random.Generator] if is_ours else _NEW_GENERATOR(seed)

        saved = [(vars(module), vars(module).copy()) for module in _MODULES.values()]
        try:
            for kind, module in _MODULES.items():
                names = (name for name in dir(kind) if name[0] != "_" and "state" not in name)
                for name in filter(vars(module).__contains__, names):
                    setattr(module, name, getattr(self._stand_ins[kind], name))
            vars(np.random)["default_rng"] = default_rng
            yield
        finally:
            for namespace, before in saved:
                namespace.update(before)
