"""A formula on an environment that is met only as it is stepped."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

from rewardlab.core.errors import InputError, unknown
from rewardlab.rewards.definitions import plain_definitions
from rewardlab.rewards.endings import OUTCOMES, parse_endings
from rewardlab.rewards.monitor import FormulaMonitor, automata_to_see
from rewardlab.rewards.parsing import machine_facts, names_in, propositions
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
    machines: Mapping[str, str]
    unknown_at_start: Mapping[str, str]
    refused_facts: Mapping[str, str]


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
        machines: Mapping[str, str],
        unknown_at_start: Mapping[str, str] | None = None,
        knows_all_facts: bool = False,
    ) -> None:
        facts, state_facts = names.facts(inner, bool(limit)), names.state_facts(inner, bool(limit))
        plain = plain_definitions(definitions, machines, facts)
        outcomes = [name for name in OUTCOMES if name in definitions]
        written = names_in(options.reward, plain) - {*outcomes, *(["failure"] if machines else [])}
        for text in (*outcomes, *propositions(machines)):
            written |= names_in(text, definitions)
        known = {*facts, *machine_facts(machines), *map(str.lower, options.parameters)}
        self.from_info = {*(() if knows_all_facts else written), *declared} - known
        vocabulary = _Names(
            facts=[*facts, *self.from_info],
            state_facts=state_facts,
            prev_facts=[*state_facts, *names.acted, *sorted(self.from_info)],
            clock_facts=inner.clock_facts if inner else ("t", "timeout"),
            definitions=plain,
            machines=machines,
            unknown_at_start=unknown_at_start or {},
            refused_facts={},
        )
        endings = parse_endings(vocabulary, definitions, options.parameters)
        self.formula = options.formula(
            replace(
                vocabulary,
                facts=[*vocabulary.facts, *endings.outcomes],
                prev_facts=[each for each in vocabulary.prev_facts if each not in endings.outcomes],
                clock_facts=[*vocabulary.clock_facts, *endings.timed(vocabulary)],
            )
        )
        shown = automata_to_see(endings, self.formula) if options.observe else ()
        self.monitor = FormulaMonitor(vocabulary, endings, shown, options.gamma)
        self.is_monitored = bool(endings.trees or shown)
        # What must be read from the environment.
        self.facts = self.formula.facts.difference(endings.outcomes) | self.monitor.facts
        self.unseen = (self.from_info - {*declared}) & self.facts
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
        advice = f"if it is a key that info holds only on some steps, give facts=[{name!r}]"
        return InputError(f"reward: {unknown('fact', name, [*self._facts, *in_info])} ({advice})")
