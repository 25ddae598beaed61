"""What each step of an episode is worth: a world's rules, joined with a problem's formulas."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from generated.formulas import Formula, Memory
from generated.problems import Problem
from generated.worlds import Facts, State, World, facts_of


class Situation(NamedTuple):
    state: State
    memories: tuple[Memory, ...]  # of the endings, the reward, the intent and the constraints


class Step(NamedTuple):
    chance: float
    after: Situation
    facts: Facts
    reward: float
    intent: float
    costs: tuple[float, ...]  # one for each constraint
    terminated: bool
    timeout: bool
    ending_bonus: float  # the part of the intent that a timeout in its place would not get

    @property
    def is_last(self) -> bool:
        return self.terminated or self.timeout


class Rules:
    def __init__(self, world: World, problem: Problem, reset_has_info: bool) -> None:
        self.world, self.problem, self._reset_has_info = world, problem, reset_has_info
        texts = [problem.reward, problem.intent, *(bound.formula for bound in problem.constraints)]
        self._formulas = [
            Formula(text, problem.parameters) for text in (*problem.endings.values(), *texts)
        ]
        self.names = {name for formula in self._formulas for name in formula.names}
        self._known: dict[tuple[Situation, int, int], list[Step]] = {}

    def start(self, state: State) -> Situation:
        facts = facts_of(state) | {"action": 0.0}
        if not self._reset_has_info:
            del facts["pos"], facts["load"]
        return Situation(state, tuple(formula.start(facts) for formula in self._formulas))

    def steps(self, situation: Situation, action: int, t: int) -> list[Step]:
        """List how step number `t` can go."""
        if "t" not in self.names and t < self.world.limit:
            t = 1
        key = situation, action, t
        if key not in self._known:
            self._known[key] = [self._step(*key, luck) for luck in range(len(self.world.luck))]
        return self._known[key]

    def replay(self, states: Sequence[State], actions: Sequence[int]) -> Iterator[Step]:
        """Pay an episode that a real environment played. It fails if the rules forbid a step."""
        assert states[0] in self.world.first_states(), f"no episode starts in {states[0]}"
        situation = self.start(states[0])
        for t, (action, state) in enumerate(zip(actions, states[1:], strict=True), 1):
            steps = [step for step in self.steps(situation, action, t) if step.after.state == state]
            assert steps, f"action {action} cannot lead from {situation.state} to {state}"
            yield steps[0]
            if steps[0].is_last:
                return
            situation = steps[0].after

    def _step(self, situation: Situation, action: int, t: int, luck: int) -> Step:
        state, facts, terminated, truncated = self.world.step(situation.state, action, luck)
        pending, memories = zip(self._formulas, situation.memories, strict=True), []
        for name in self.problem.endings:
            formula, memory = next(pending)
            facts[name], memory = formula.step(memory, facts)
            terminated = terminated or facts[name] != 0
            memories.append(memory)
        timeout = not terminated and (truncated or t >= self.world.limit)
        facts |= {"t": float(t), "terminated": float(terminated), "timeout": float(timeout)}
        is_settled = terminated or (timeout and self.problem.rule == "deadline")
        paying = list(pending)
        discount = 0.0 if is_settled else self.problem.gamma
        paid = [formula.step(memory, facts, discount) for formula, memory in paying]
        reward, intent, *costs = (value for value, _ in paid)
        after = Situation(state, (*memories, *(memory for _, memory in paid)))
        formula, memory = paying[1]
        bonus = intent - formula.step(memory, facts | {"success": 0.0})[0] if terminated else 0.0
        chance = self.world.luck[luck]
        return Step(chance, after, facts, reward, intent, tuple(costs), terminated, timeout, bonus)
