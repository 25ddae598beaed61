"""A formula on an environment that is met only as it is stepped."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any

from rewardlab.core.errors import InputError, unknown
from rewardlab.core.usercode import is_reference
from rewardlab.rewards.definitions import plain_definitions
from rewardlab.rewards.endings import OUTCOMES, parse_endings
from rewardlab.rewards.functions import load_function
from rewardlab.rewards.monitor import FormulaMonitor, automata_to_see
from rewardlab.rewards.parsing import machine_facts, names_in, propositions
from rewardlab.rewards.step_reward import RewardOptions
from rewardlab.tasks.gym.fact_names import SpaceFacts
from rewardlab.tasks.gym.reports import InnerRecorder

_PATIENCE = 1000  # steps without a name in `info`, on a task that may never end
_LONGEST_EPISODE_AWAITED = 10_000
_OFTEN_AT_THE_END = {*OUTCOMES, "is_success"}  # many environments report these only there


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
        unreachable: Mapping[str, str] = MappingProxyType({}),
    ) -> None:
        """`unreachable` gives the reason for each fact that the environment cannot supply."""
        # Among definitions, a name that stands for itself declares a key of `info`.
        keys = [name for name, text in definitions.items() if text.strip().lower() == name]
        self._has_definitions, declared = bool(definitions), [*declared, *keys]
        definitions = {
            name: text for name, text in definitions.items() if name in OUTCOMES or name not in keys
        }
        facts, state_facts = names.facts(inner, bool(limit)), names.state_facts(inner, bool(limit))
        plain = plain_definitions(definitions, machines, facts)
        outcomes = [name for name in OUTCOMES if name in definitions]
        written = names_in(options.reward, plain) - {*outcomes, *(["failure"] if machines else [])}
        for text in (*outcomes, *propositions(machines)):
            written |= names_in(text, definitions)
        known = {*facts, *machine_facts(machines), *map(str.lower, options.parameters)}
        refused = {
            name: reason
            for name, reason in {**unreachable, **names.refused()}.items()
            if name in ("action", "max_steps") or name not in {*facts, *declared, *outcomes}
        }
        # A vector has no entries beyond its last, so `info` is not waited for.
        numbered = {
            name
            for name in written
            if re.sub(r"_\d+$", "_0", name) in {*names.observed, *names.acted}
        }
        awaited = written - refused.keys() - numbered
        self.from_info = {*(() if knows_all_facts else awaited), *declared} - known
        vocabulary = _Names(
            facts=[*facts, *self.from_info],
            state_facts=state_facts,
            prev_facts=[*state_facts, *names.acted, *sorted(self.from_info)],
            clock_facts=inner.clock_facts if inner else ("t", "timeout"),
            definitions=plain,
            machines=machines,
            unknown_at_start=unknown_at_start or {},
            refused_facts=refused,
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
        self._unseen = (self.from_info - {*declared}) & self.facts
        self._needed_at_once, self.defaulted = set[str](), set[str]()
        if is_reference(options.reward):
            # Python code may take a parameter for anything, so it is never handed a made-up 0.
            required = names_in(options.reward)
            self._needed_at_once = required - _OFTEN_AT_THE_END
            every = load_function(options.reward, lambda name: True).names
            self.defaulted = {name.lower() for name in every if not name.startswith("prev_")}
            self.defaulted -= {*required, *known, *self.from_info, *definitions}
        self._names, self._facts, self._steps = names, facts, 0
        self._ends_soon = limit is not None and limit <= _LONGEST_EPISODE_AWAITED

    @property
    def is_watching(self) -> bool:
        """Whether `info` may yet show that a name was misread."""
        return bool(self._unseen or self.defaulted)

    def _declaring(self, name: str) -> str:
        if name in self.monitor.outcomes:
            return "report it on every step"
        if self._has_definitions:
            return f"add {name!r}: {name!r} to facts"
        return f"give facts=[{name!r}]"

    def note(self, reported: Collection[str]) -> None:
        self._unseen.difference_update(reported)
        if ignored := self.defaulted.intersection(reported):
            raise InputError(
                f"reward: the parameter {min(ignored)!r} has a default, and info has a number of "
                f"that name; remove the default, or {self._declaring(min(ignored))}"
            )

    def check(
        self, reported: Collection[str], has_ended: bool, info: Callable[[], Mapping[str, Any]]
    ) -> None:
        """Note what one more step has reported. Refuse a name that should have shown by now."""
        self.note(reported)
        self._steps += 1
        if self._steps == 1:
            for key, value in info().items():
                if str(key).lower() in self._unseen and value is not None:
                    raise InputError(
                        f"reward: info[{key!r}] is not a number, and a reward reads only numbers; "
                        "report each one that it needs under a key of its own"
                    )
        is_late = has_ended or (self._steps >= _PATIENCE and not self._ends_soon)
        if overdue := self._unseen if is_late else self._unseen & self._needed_at_once:
            name, in_info = min(overdue), self._names.info_reader(None, None).read(info(), {})
            advice = f"if it is a key that info holds only on some steps, {self._declaring(name)}"
            raise InputError(
                f"reward: {unknown('fact', name, [*self._facts, *in_info])} ({advice})"
            )
