"""Writes a world in a style, as the source of an ordinary Gymnasium environment."""

import re
from textwrap import dedent, indent

from generated.styles.chance import DRAWS, GENERATORS
from generated.styles.counters import COUNTERS
from generated.styles.habits import HABITS
from generated.styles.holders import BELONGINGS, HOLDERS
from generated.styles.reports import INFOS, OBSERVATIONS
from generated.styles.style import Style
from generated.styles.wrappers import VECTORS, WRAPPERS
from generated.worlds import World

_MODULES = "collections dataclasses enum logging os random tempfile threading time types"


def source_of(world: World, style: Style, continuous: bool) -> str:
    """Write a module with the class `Yard`, and the functions `make_env` and `make_vector`."""
    holder, observation = HOLDERS[style.holder], OBSERVATIONS[style.observation].snippet
    parts = [
        holder,
        BELONGINGS[style.belonging],
        GENERATORS[style.generator].snippet,
        COUNTERS[style.counter],
    ]
    info, habit, vector = INFOS[style.info].snippet, HABITS[style.habit], VECTORS[style.vector]
    wrappers = [WRAPPERS[name] for name in style.wrappers]
    methods = [
        _block(
            "def __init__(self):",
            f"self.action_space = spaces.Discrete({len(world.actions)})",
            *(part.init for part in (observation, info, *parts, habit)),
        ),
        _block(
            "def reset(self, *, seed=None, options=None):",
            "super().reset(seed=seed)",
            GENERATORS[style.generator].snippet.reset,
            _drawing("start", style.reset_draw, style),
            "x, self.wet = STARTS[start]\nload = 0",
            "self.fuel = FUEL" if world.fuel else "",
            *(part.reset for part in parts if part is not GENERATORS[style.generator].snippet),
            habit.reset,
            "return self._observe(), " + ("dict(pos=x, load=0)" if style.reset_has_info else "{}"),
        ),
        _block(
            "def step(self, action):",
            habit.value,
            "self.np_random.normal()" if continuous else "",
            f"x, load = {holder.value}",
            _drawing("luck", style.step_draw, style),
            _rules(world),
            *(part.step for part in parts),
            _flags(world, style),
            info.step,
            habit.step,
            "return self._observe(), float(reward), terminated, truncated, info",
        ),
        _block(
            "def _observe(self):",
            f"x, load = {holder.value}",
            f"wet, fuel = self.wet, {'self.fuel' if world.fuel else 0}",
            observation.step,
            f"return {observation.value}",
        ),
        *(part.methods for part in parts),
    ]
    body = _joined(
        "\n\n\n",
        _constants(world),
        *(part.top for part in (*parts, *wrappers, vector)),
        _block("class Yard(gym.Env):", _joined("\n\n", *methods)),
        _block(
            "def make_env():",
            _limited(style),
            *(f"env = {wrapper.value}" for wrapper in wrappers),
            "return env",
        ),
        _block("def make_vector(num_envs, make=make_env):", f"return {vector.value}"),
    )
    imports = [f"import {name}" for name in _MODULES.split() if re.search(rf"[^.\w]{name}\.", body)]
    imports += ["import gymnasium as gym", "import numpy as np", "from gymnasium import spaces"]
    return "\n".join(imports) + f"\n\n{body}\n"


def _joined(separator: str, *pieces: str) -> str:
    return separator.join(dedent(piece).strip("\n") for piece in pieces if piece.strip())


def _block(head: str, *pieces: str) -> str:
    return head + "\n" + indent(_joined("\n", *pieces), "    ")


def _constants(world: World) -> str:
    rows = "".join(f"    {row},\n" for row in world.moves)
    names = ["starts", "depot", "drain", "goal", "pit", "capacity", "needed", "limit"]
    names += ["fuel"] if world.fuel else []
    lines = [f"{name.upper()} = {getattr(world, name)}" for name in names]
    return "\n".join([f"MOVES = [  # the next cell, by cell, action and luck\n{rows}]", *lines])


def _drawing(variable: str, draw: str, style: Style) -> str:
    generator = GENERATORS[style.generator]
    *lines, value = DRAWS[draw].source(generator.family, generator.snippet.value).splitlines()
    return "\n".join([*lines, f"{variable} = {value}"])


def _rules(world: World) -> str:
    return _joined(
        "\n",
        """
        x = MOVES[x][action][luck]
        picked = x == DEPOT and load < CAPACITY
        load = 0 if x == DRAIN else load + picked""",
        "self.fuel = max(0, min(FUEL, self.fuel - 1 + 3 * picked))" if world.fuel else "",
        "won = x == GOAL and load >= NEEDED" + " and not self.wet" * world.closed_when_wet,
        """
        fell, scrape = x == PIT, self.wet and action == 0
        cost = 0.5 if action == 1 else 0
        reward = int(won) - int(fell) - 0.1 * cost""",
    )


def _flags(world: World, style: Style) -> str:
    causes = [COUNTERS[style.counter].value] if style.limit.startswith("own") else []
    causes += ["fell"] * world.pit_truncates + ["self.fuel == 0"] * bool(world.fuel)
    truncated = f"bool({' or '.join(causes)})" if causes else "False"
    truncated += " and not terminated" * style.limit.endswith("unless terminated")
    terminated = "won" if world.pit_truncates else "won or fell"
    return f"terminated = bool({terminated})\ntruncated = {truncated}"


def _limited(style: Style) -> str:
    if style.limit == "registered":
        spec = "gym.envs.registration.EnvSpec('Yard-v0', Yard, max_episode_steps=LIMIT)"
        return f"env = gym.make({spec})"
    is_wrapped = style.limit == "TimeLimit"
    return "env = gym.wrappers.TimeLimit(Yard(), LIMIT)" if is_wrapped else "env = Yard()"
