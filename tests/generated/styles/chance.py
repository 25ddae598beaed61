"""Ways to draw chance. Each draw gives 0, 1 or 2, with chances that are known in closed form."""

import math
from typing import NamedTuple

from generated.styles.snippet import Snippet
from generated.worlds import Chances


class Draw(NamedTuple):
    chances: Chances
    numpy: str  # for a `Generator`
    legacy: str | None = None  # for `np.random` and `RandomState`, if that differs
    python: str | None = None  # for the module `random`, if that differs

    def source(self, family: str, generator: str) -> str:
        """Write the draw. Its last line is an expression."""
        return (getattr(self, family) or self.numpy).replace("RNG", generator)


_THIRDS = (1 / 3,) * 3
_NO_ARRIVAL = math.exp(-0.5)
_ABOVE = (1 - math.erf(0.5 / math.sqrt(2))) / 2

DRAWS = {
    "none": Draw((1.0,), "0"),
    "random": Draw((0.8, 0.2), "int(RNG.random() < 0.2)"),
    "thresholds": Draw(
        (0.5, 0.25, 0.25), "roll = RNG.uniform(0, 100)\n0 if roll < 50 else 1 if roll < 75 else 2"
    ),
    "rounded down": Draw(_THIRDS, "int(RNG.random() * 3)"),
    "integers": Draw(_THIRDS, "RNG.integers(3)", "RNG.randint(3)", "RNG.randint(0, 2)"),
    "choice": Draw((0.75, 0.25), "RNG.choice([0, 0, 0, 1])"),
    "weighted choice": Draw(
        (0.7, 0.2, 0.1),
        "RNG.choice(3, p=[0.7, 0.2, 0.1])",
        python="RNG.choices(range(3), weights=[7, 2, 1])[0]",
    ),
    "array of draws": Draw(
        (0.5625, 0.375, 0.0625),
        "int((RNG.random(2) < 0.25).sum())",
        python="sum(RNG.random() < 0.25 for _ in range(2))",
    ),
    "binomial": Draw(
        (0.49, 0.42, 0.09),
        "RNG.binomial(2, 0.3)",
        python="sum(RNG.choices([0, 1], [0.7, 0.3], k=2))",
    ),
    "poisson": Draw(
        (_NO_ARRIVAL, _NO_ARRIVAL / 2, 1 - 1.5 * _NO_ARRIVAL), "min(RNG.poisson(0.5), 2)"
    ),
    "geometric": Draw((0.75, 0.1875, 0.0625), "min(RNG.geometric(0.75) - 1, 2)"),
    "shuffle": Draw(_THIRDS, "cards = [0, 1, 2]\nRNG.shuffle(cards)\ncards[0]"),
    "permutation": Draw(_THIRDS, "RNG.permutation(3)[0]", python="RNG.sample(range(3), 2)[0]"),
    "normal": Draw(
        (1 - _ABOVE, _ABOVE), "int(RNG.normal() > 0.5)", python="int(RNG.gauss(0, 1) > 0.5)"
    ),
}
NOT_IN_PYTHON = {"poisson", "geometric"}


class Generator(NamedTuple):
    family: str  # the field of `Draw` that suits it
    snippet: Snippet  # its `value` is the generator
    ignores_seed: bool = False


def _seeded(statement: str) -> str:
    return f"if seed is not None:\n    {statement}"


def _attribute(family: str, constructor: str) -> Generator:
    reset = _seeded(f"self.rng = {constructor}(seed)")
    return Generator(
        family, Snippet(init=f"self.rng = {constructor}()", reset=reset, value="self.rng")
    )


GENERATORS = {
    "np_random": Generator("numpy", Snippet(value="self.np_random")),
    "default_rng": _attribute("numpy", "np.random.default_rng"),
    "RandomState": _attribute("legacy", "np.random.RandomState"),
    "Random": _attribute("python", "random.Random"),
    "handed to a helper": Generator(
        "numpy",
        Snippet(
            top="class Weather:\n    def __init__(self, rng):\n        self.rng = rng",
            reset="self.weather = Weather(self.np_random)",
            value="self.weather.rng",
        ),
    ),
    "np.random": Generator("legacy", Snippet(value="np.random"), ignores_seed=True),
    "np.random, seeded": Generator(
        "legacy", Snippet(reset=_seeded("np.random.seed(seed)"), value="np.random")
    ),
    "random": Generator("python", Snippet(value="random"), ignores_seed=True),
    "random, seeded": Generator(
        "python", Snippet(reset=_seeded("random.seed(seed)"), value="random")
    ),
}
