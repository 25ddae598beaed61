"""A formula on an environment that is met only as it is stepped."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from rewardlab.core.errors import InputError, unknown
from rewardlab.rewards.parsing import names_in
from rewardlab.rewards.step_reward import RewardOptions
from rewardlab.tasks.gym.fact_names import SpaceFacts
from rewardlab.tasks.gym.reports import InnerRecorder

_PATIENCE = 1000  # steps without a name in `info`, on a task that may never end
_LONGEST_EPISODE_AWAITED = 10_000


@dataclass(frozen=True)
class _Names:
    facts: Collection[str]
    state_facts: Collection[str]
    prev_facts: Collection[str]
    clock_facts: Collection[str]
    definitions: Mapping[str, str]
    unknown_at_start: Mapping[str, str]


class WrappedFormula:
    """Takes each unknown name for a key of `info`, until the steps show that it is none."""

    def __init__(
        self,
        options: RewardOptions,
        names: SpaceFacts,
        inner: InnerRecorder | None,
        limit: int | None,
        declared: Iterable[str],
        definitions: Mapping[str, str],
        unknown_at_start: Mapping[str, str] | None = None,
        knows_all_facts: bool = False,
    ) -> None:
        facts, state_facts = names.facts(inner, bool(limit)), names.state_facts(inner, bool(limit))
        written = set() if knows_all_facts else names_in(options.reward, definitions)
        self.from_info = {*written, *declared} - {*facts, *map(str.lower, options.parameters)}
        vocabulary = _Names(
            facts=[*facts, *self.from_info],
            state_facts=state_facts,
            prev_facts=[*state_facts, *names.acted, *sorted(self.from_info)],
            clock_facts=inner.clock_facts if inner else ("t", "timeout"),
            definitions=definitions,
            unknown_at_start=unknown_at_start or {},
        )
        self.formula = options.formula(vocabulary)
        self.unseen = (self.from_info - {*declared}) & self.formula.facts
        self._facts, self._steps = facts, 0
        self._ends_soon = limit is not None and limit <= _LONGEST_EPISODE_AWAITED

    def is_overdue(self, reported: Iterable[str], has_ended: bool) -> bool:
        """Note what one more step has reported. Tell whether a name should have shown by now."""
        self.unseen.difference_update(reported)
        self._steps += 1
        return bool(self.unseen) and (
            has_ended or (self._steps >= _PATIENCE and not self._ends_soon)
        )

    def missing(self, in_info: Iterable[str]) -> InputError:
        name = min(self.unseen)
        advice = f"if info holds it only rarely, give facts=[{name!r}]"
        return InputError(f"reward: {unknown('fact', name, [*self._facts, *in_info])} ({advice})")
