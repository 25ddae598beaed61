"""The rules of a generated task, apart from any way of writing them.

An agent moves between a few cells. It picks up loads on one cell and loses them on another. It wins
on the goal if it carries enough, and it may fall into a pit.
"""

from dataclasses import dataclass
from random import Random
from typing import NamedTuple

Facts = dict[str, float]
Chances = tuple[float, ...]  # of drawing 0, 1, ...


class State(NamedTuple):
    x: int
    load: int
    wet: int
    fuel: int


@dataclass(frozen=True)
class World:
    moves: tuple[tuple[tuple[int, ...], ...], ...]  # the next cell, by [cell][action][luck]
    luck: Chances
    starts: tuple[tuple[int, int], ...]  # the first cell and the weather, by the draw in reset
    start_chances: Chances
    depot: int
    drain: int
    goal: int
    pit: int
    capacity: int
    needed: int
    closed_when_wet: bool
    limit: int
    fuel: int  # at the start, or 0 if the task has no fuel. Running out is a truncation.
    pit_truncates: bool
    reverses_actions: bool  # as an action wrapper does
    reward_scale: int  # as a reward wrapper does

    @property
    def actions(self) -> range:
        return range(len(self.moves[0]))

    @property
    def truncates_by_state(self) -> bool:
        return bool(self.fuel) or self.pit_truncates

    def first_states(self) -> dict[State, float]:
        chances: dict[State, float] = {}
        for (x, wet), chance in zip(self.starts, self.start_chances, strict=True):
            state = State(x, 0, wet, self.fuel)
            chances[state] = chances.get(state, 0) + chance
        return chances

    def inner_action(self, action: int) -> int:
        """Turn the agent's action into the unwrapped environment's, or back."""
        return self.actions[-1] - action if self.reverses_actions else action

    def step(self, state: State, action: int, luck: int) -> tuple[State, Facts, bool, bool]:
        """Return the next state, the facts, and whether the state terminates or truncates."""
        inner = self.inner_action(action)
        x = self.moves[state.x][inner][luck]
        picked = x == self.depot and state.load < self.capacity
        load = 0 if x == self.drain else state.load + picked
        fuel = max(0, min(self.fuel, state.fuel - 1 + 3 * picked))
        won = x == self.goal and load >= self.needed and not (self.closed_when_wet and state.wet)
        fell = x == self.pit
        cost = 0.5 if inner == 1 else 0
        after = State(x, load, state.wet, fuel)
        facts = {
            **facts_of(after),
            "success": won,
            "fell": fell,
            "picked": picked,
            "scrape": state.wet and inner == 0,
            "cost": cost,
            "action": action,
            "native": self.reward_scale * (won - fell - 0.1 * cost),
        }
        terminated = won or (fell and not self.pit_truncates)
        truncated = (fell and self.pit_truncates) or (self.fuel > 0 and fuel == 0)
        return after, {name: float(value) for name, value in facts.items()}, terminated, truncated


def facts_of(state: State) -> Facts:
    return {"pos": state.x, "load": state.load, "obs_0": state.x, "obs_1": state.load}


def random_world(
    rng: Random,
    luck: Chances,
    start_chances: Chances,
    truncation: str,
    reverses_actions: bool,
    reward_scale: int,
) -> World:
    """Draw a corridor with shortcuts, on which action 0 usually leads towards the goal."""
    goal = rng.randint(2, 4)
    pit = goal + 1

    def targets(x: int, action: int) -> tuple[int, ...]:
        nearby = [x, x, max(x - 1, 0), min(x + 1, goal), rng.randint(0, goal), pit]
        usual = min(x + 1, goal) if action == 0 and x < goal else rng.choice(nearby)
        return usual, *(rng.choice([usual, rng.choice(nearby)]) for _ in luck[1:])

    actions = range(rng.randint(2, 4))
    depot = rng.randint(1, goal - 1)
    return World(
        moves=tuple(tuple(targets(x, action) for action in actions) for x in range(pit + 1)),
        luck=luck,
        starts=((0, 0), *rng.sample([(0, 1), (1, 0), (1, 1)], len(start_chances) - 1)),
        start_chances=start_chances,
        depot=depot,
        drain=rng.choice([0, 0, rng.choice([x for x in range(goal) if x != depot])]),
        goal=goal,
        pit=pit,
        capacity=rng.randint(1, 2),
        needed=rng.randint(0, 1),
        closed_when_wet=rng.random() < 0.15,
        limit=rng.randint(4, 12),
        fuel=rng.randint(3, 5) if truncation == "fuel" else 0,
        pit_truncates=truncation == "pit",
        reverses_actions=reverses_actions,
        reward_scale=reward_scale,
    )
