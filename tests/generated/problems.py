"""Random questions about a task: a reward, an intent, constraints, endings and a discount."""

from dataclasses import dataclass, replace
from functools import cached_property
from random import Random
from typing import NamedTuple

from generated.formulas import Formula
from generated.worlds import World

_EVENTS = ["picked", "picked", "fell", "scrape", "success", "cost"]
_WEIGHTS = ["0.01", "0.05", "0.1", "0.2", "0.3", "0.5", "1", "2"]
_INTENTS = [
    *["success"] * 6,
    "100 * success",
    "success - fell",
    "success - 0.1 * cost",
    "success and not scrape",
    "success * (1 - 0.01 * t)",
    "success and not ever(cost)",
    "success * (load >= 1)",
    "picked",
    "2 * picked - cost",
]
_ENDINGS = [
    {"failure": "times(cost, 2) == 2"},
    {"failure": "fell or pos == 1 and load == 2"},
    {"failure": "cost > 0 and pos == 0"},
    {"success": "in_order(picked, pos == 2) == 2"},
    {"success": "success or times(picked, 2) >= 2"},
]


class Constraint(NamedTuple):
    formula: str
    low: float | None
    high: float | None

    def __str__(self) -> str:
        if self.high is None:
            return f"{self.formula} >= {self.low}"
        return ("" if self.low is None else f"{self.low} <= ") + f"{self.formula} <= {self.high}"


@dataclass(frozen=True)
class Problem:
    reward: str
    parameters: dict[str, float]
    intent: str
    constraints: tuple[Constraint, ...]
    endings: dict[str, str]
    gamma: float
    time_limit: str | None  # as the user gives it

    @cached_property
    def rule(self) -> str:
        """The rule that is in force at the time limit."""
        reads_clock = {"t", "timeout"} & Formula(self.reward).names
        return self.time_limit or ("deadline" if self.gamma == 1 or reads_clock else "bootstrap")


def random_problem(rng: Random, world: World, quantities: list[str]) -> Problem:
    """`quantities` are the facts that describe a state of this task."""
    writer = _Writer(rng, world, quantities, may_read_clock=rng.random() < 0.25)
    intent = rng.choice(_INTENTS)
    reward = rng.choice([f"({intent})", f"({intent})", "success", "native", "10 * success"])
    weights = [rng.choice(_WEIGHTS) for _ in range(rng.choice([0, 1, 1, 1, 2, 2, 3]))]
    parameters = {}
    if weights and rng.random() < 0.5:
        parameters["c"], weights[0] = float(weights[0]), "c"
    for weight in weights:
        reward += f" {rng.choice('+-')} {weight} * {writer.term()}"
    problem = Problem(
        reward=reward,
        parameters=parameters,
        intent=intent,
        constraints=tuple(_constraint(rng) for _ in range(rng.choice([0] * 6 + [1, 1, 2]))),
        endings=rng.choice(_ENDINGS) if rng.random() < 0.12 else {},
        gamma=rng.choice([0.5, 0.8, 0.9, 0.95, 0.99, 0.99, 0.99, 1.0]),
        time_limit=None,
    )
    return replace(problem, time_limit=rng.choice([None, None, "deadline", problem.rule]))


def _constraint(rng: Random) -> Constraint:
    formula = rng.choice(["fell", "scrape", "cost", "picked", "cost + scrape", "(pos == 1)"])
    high = rng.choice([0, 0.12, 0.3, 0.7, 1, 1.6, 3])
    low = rng.choice([0, 0.15, 0.5, 1])
    bounds = rng.choice([(None, high), (None, high), (low, None), (min(low, high), max(low, high))])
    return Constraint(formula, *bounds)


@dataclass
class _Writer:
    rng: Random
    world: World
    quantities: list[str]
    may_read_clock: bool

    def term(self) -> str:
        """Write something that a weight can multiply."""
        event, quantity, stage = self._event(), self.rng.choice(self.quantities), self._stage()
        test, number = self._test(), self._number(2)
        terms = [
            "1",
            event,
            event,
            f"({test})",
            f"({number})",
            f"({number})",
            f"once({event})",
            f"once({test})",
            f"({quantity} - prev({quantity}))",
            f"({quantity} > prev({quantity}))",
            "(action != prev(action))",
            f"potential({quantity})",
            f"potential(-{quantity} / 2 + load)",
            f"potential({stage})",
            f"({stage} - prev({stage}))",
            stage,
            "terminated",
        ]
        clocks = ["t / 10", "timeout", f"success * (1 - t / {self.world.limit})", "(t > 3)"]
        return self.rng.choice(clocks if self.may_read_clock and self.rng.random() < 0.6 else terms)

    def _event(self) -> str:
        return self.rng.choice(_EVENTS)

    def _stage(self) -> str:
        event, cell = self._event(), self.rng.randint(0, self.world.goal)
        stages = [f"ever({event})", f"times({event}, 2)", f"in_order({event}, pos == {cell})"]
        return self.rng.choice(stages)

    def _test(self) -> str:
        quantity, cell = self.rng.choice(self.quantities), self.rng.randint(0, self.world.goal)
        comparison = f"{quantity} {self.rng.choice(['<', '<=', '>', '>=', '==', '!='])} {cell}"
        first, second = self._event(), self._event()
        tests = [
            comparison,
            f"0 < {quantity} <= {cell + 1}",
            f"{comparison} and not {first}",
            f"{first} or {second} and {comparison}",
            f"({first} or {second}) and {comparison}",
            f"not ({first} or {comparison})",
            f"({comparison}) == ({first} > 0)",
            f"action == {self.rng.choice(self.world.actions)}",
        ]
        return self.rng.choice(tests)

    def _number(self, depth: int) -> str:
        if depth == 0 or self.rng.random() < 0.2:
            return self.rng.choice([*self.quantities, self._event(), "1", "2"])
        a, b, c = self._number(depth - 1), self._number(0), self._number(0)
        numbers = [
            f"{b} - ({a} - {c})",
            f"{a} - {b} - {c}",
            f"({a} + {b}) * {c}",
            f"{b} / (2 * (1 + abs({a})))",
            f"-{b} ** 2",
            f"(-{b}) ** 2",
            f"2 ** -{b}",
            f"({b} - {c}) // 2",
            f"{b} * ({c} % 2)",
            f"({self._test()}) + {b}",
            f"min({a}, {b})",
            f"max({a}, {b}, {c})",
            f"clip({a}, 0, 1)",
            f"where({self._test()}, {a}, -{b})",
            f"sqrt({b})",
            f"round({b} / 2)",
        ]
        return self.rng.choice(numbers)
