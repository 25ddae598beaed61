"""A random choice of one way to write each part."""

from dataclasses import dataclass
from random import Random

from generated.styles.chance import DRAWS, GENERATORS, NOT_IN_PYTHON
from generated.styles.counters import COUNTERS
from generated.styles.holders import BELONGINGS, HOLDERS
from generated.styles.reports import INFOS, OBSERVATIONS
from generated.styles.wrappers import RESHAPING, VECTORS, WRAPPERS

LIMITS = ["TimeLimit", "registered", "max_steps", "own", "own, unless terminated"]


@dataclass(frozen=True)
class Style:
    holder: str
    belonging: str
    generator: str
    step_draw: str
    reset_draw: str
    counter: str
    limit: str
    truncation: str  # by the state: "none", "fuel" or "pit"
    observation: str
    info: str
    reset_has_info: bool
    wrappers: tuple[str, ...]
    vector: str
    habit: str = "none"

    @property
    def quantities(self) -> list[str]:
        """The facts that describe a state."""
        shows_cell = OBSERVATIONS[self.observation].is_vector and not RESHAPING & {*self.wrappers}
        return ["pos", "pos", "load", *(["obs_0", "obs_1"] if shows_cell else [])]


def random_style(rng: Random) -> Style:
    while _is_broken_in_gymnasium(style := _any_style(rng)):
        pass
    return style


def _is_broken_in_gymnasium(style: Style) -> bool:
    """Its statistics reject a reused `info`, and a same-step reset overwrites a reused array."""
    return (style.info == "reused" and "RecordEpisodeStatistics" in style.wrappers) or (
        style.observation == "reused Box" and style.vector == "same step"
    )


def _any_style(rng: Random) -> Style:
    generator = rng.choice([*["np_random"] * 5, *GENERATORS])
    lacking = NOT_IN_PYTHON if GENERATORS[generator].family == "python" else set()
    draws = [draw for draw in DRAWS if draw not in {"normal", *lacking}]
    limit = rng.choice(LIMITS)
    return Style(
        holder=rng.choice([*HOLDERS]),
        belonging=rng.choice([*["nothing"] * 6, *BELONGINGS]),
        generator=generator,
        step_draw=rng.choice([*["none"] * 6, *draws]),
        reset_draw=rng.choice([*["none"] * 9, *draws, "normal", "normal"]),
        counter=rng.choice([*COUNTERS][1:] if limit.startswith("own") else ["none", *COUNTERS]),
        limit=limit,
        truncation=rng.choice([*["none"] * 22, "fuel", "pit"]),
        observation=rng.choice(["Box", *OBSERVATIONS]),
        info=rng.choice([*INFOS]),
        reset_has_info=rng.random() < 0.6,
        wrappers=tuple(rng.sample([*WRAPPERS], rng.choice([0, 0, 0, 0, 1, 1, 2]))),
        vector=rng.choice([*VECTORS]),
    )
