"""Tries every action in every state that an environment can reach, nearest first."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from rewardlab.tasks.discovery.bookkeeping import Bookkeeping
from rewardlab.tasks.discovery.forks import NotFinite, Path
from rewardlab.tasks.discovery.snapshots import Snapshots
from rewardlab.tasks.discovery.stepping import Stepped, Stepper
from rewardlab.tasks.discovery.symbols import Field, Needed, Tally, Timed
from rewardlab.tasks.model import END

MOST_STARTS = _MOST_OUTCOMES = 2000
_STEPS_TO_NOTICE, _FEWEST_REPEATS = 4000, 0.02
_STEPS_BETWEEN_CHECKS = 1000
_SPARE_STATES = 5000


class Outcome(NamedTuple):
    draws: tuple[int, ...]
    chance: float
    snapshot: bytes | None  # None if it terminates
    row: np.ndarray  # [fact], or [time, fact]


class Link(NamedTuple):
    """An outcome whose next state has its number."""

    draws: tuple[int, ...]
    chance: float
    target: int
    row: np.ndarray


@dataclass
class Enumeration:
    """One attempt to list an environment's states and transitions.

    It raises `Needed` if a field that it left out of the state turns out to matter.
    """

    snapshots: Snapshots
    stepper: Stepper
    level_seed: int | None  # None enumerates the reset's chance too
    limit: int
    num_actions: int
    most_steps: int
    remembered: list[int]  # the facts of the step before that tell states apart
    starts: list[Link] = field(default_factory=list)
    choices: list[list[Link]] = field(default_factory=list)  # by state, and then by action
    states: list[bytes] = field(default_factory=list)
    arrivals: list[np.ndarray] = field(default_factory=list)  # each state's first row
    parents: list[tuple[int, Link]] = field(default_factory=list)  # the choice that led there
    is_cut: bool = False  # whether it leaves out states that lie past the limit
    steps: int = 0

    def begin(self, found: Bookkeeping, needed: Collection[Field]) -> None:
        self._times, forks = np.arange(self.limit), self.snapshots.forks
        self._counters = {
            each: Timed(forks, each, first + change * self._times)
            for each, (first, change) in found.counters.items()
            if each not in needed
        }
        self._changes = {each: found.counters[each][1] for each in self._counters}
        tallies = {each: Tally(each) for each in found.tallies if each not in needed}
        self.left_out: dict[Field, Any] = self._counters | tallies
        self._numbers: dict[tuple[bytes, bytes], int] = {}
        self._depths: list[int] = []
        self.ambiguous = np.zeros(len(self.stepper.names), bool)  # whose `prev` the state lacks
        self._first_row = self.stepper.reset(self.level_seed or 0)
        self.at_reset = {each: self.snapshots.get(each) for each in self.left_out}
        if wrong := [f for f, each in self._counters.items() if self.at_reset[f] != each.values[0]]:
            raise Needed(*wrong)
        self._needed = needed

    def run(self, report: Callable[[int], None]) -> None:
        snapshots, within, next_check = self.snapshots, None, 0
        snapshots.choose(self._needed, self.left_out)
        self.starts = [self._link(each, -1, 0) for each in self.resets()]
        for state, depth in enumerate(self._depths):  # which grows
            if depth >= self.limit:
                within = within or state
                if state > 2 * within + _SPARE_STATES or self.steps > self.most_steps:
                    self._cut_to(within)
                    break
            elif self.steps > self.most_steps:
                raise NotFinite(f"it has over {self.most_steps:,} transitions")
            for action in range(self.num_actions):
                outcomes, choice = self.outcomes(state, action), len(self.choices)
                self.choices.append([self._link(each, choice, depth + 1) for each in outcomes])
            if self.steps >= next_check:
                next_check = self.steps + _STEPS_BETWEEN_CHECKS
                self._check_progress()
                report(len(self.states))
        snapshots.check_large()

    def resets(self) -> list[Outcome]:
        snapshots = self.snapshots
        if self.level_seed is not None:
            return [Outcome((), 1.0, snapshots.save(), self._first_row)]
        paths = snapshots.forks.every(lambda: (self.stepper.reset(None), snapshots.save()))
        found = [
            Outcome(p.draws, float(p.chance), s, row)
            for p, (row, s) in islice(paths, MOST_STARTS + 1)
        ]
        if len(found) > MOST_STARTS:
            raise NotFinite(f"it has over {MOST_STARTS:,} starts")
        snapshots.check_large()
        return found

    def _check_progress(self) -> None:
        self.snapshots.check_large()
        if len(self.choices) > _STEPS_TO_NOTICE and len(self.choices) < 2 * _STEPS_TO_NOTICE:
            going_on = sum(link.target != END for links in self.choices for link in links)
            if len(self.states) > (1 - _FEWEST_REPEATS) * going_on > _STEPS_TO_NOTICE / 2:
                raise NotFinite("its states hardly ever repeat, as in a continuous task")

    def _cut_to(self, count: int) -> None:
        """Drop the states past the limit. Only an episode's last step leads there."""
        self.is_cut = True
        del self.states[count:], self.choices[count * self.num_actions :]
        for choice, links in enumerate(self.choices):
            source = choice // self.num_actions
            links[:] = [
                each._replace(target=source) if each.target >= count else each for each in links
            ]

    def _link(self, outcome: Outcome, choice: int, depth: int) -> Link:
        if outcome.snapshot is None:
            return Link(outcome.draws, outcome.chance, END, outcome.row)
        row = outcome.row if outcome.row.ndim == 1 else outcome.row[0]
        key = outcome.snapshot, row[self.remembered].tobytes() if self.remembered else b""
        number = self._numbers.setdefault(key, len(self.states))
        link = Link(outcome.draws, outcome.chance, number, outcome.row)
        if number == len(self.states):
            self.states.append(outcome.snapshot)
            self.arrivals.append(row)
            self.parents.append((choice, link))
            self._depths.append(depth)
        else:
            self.ambiguous |= row.view(np.int64) != self.arrivals[number].view(np.int64)
        return link

    def _step(self, state: int, action: int) -> tuple[Stepped, bytes | None]:
        snapshots = self.snapshots
        snapshots.restore(self.states[state])
        self.steps += 1
        try:
            stepped = self.stepper.step(action)
        except Exception:
            if self.left_out:  # which may have caused it
                raise Needed(*self.left_out) from None
            raise
        if stepped.terminated:
            snapshots.check_unsaved()
            return stepped, None
        for each, before in self._counters.items():
            after = snapshots.get(each)
            if (
                not isinstance(after, Timed)
                or (after.values != before.values + self._changes[each]).any()
            ):
                raise Needed(each)
        self._check_not_cut_off(stepped.truncated, self._depths[state])
        return stepped, snapshots.save()

    def _check_not_cut_off(self, truncated: Any, depth: int) -> None:
        """Refuse an environment that truncates early, as a model times out only at the limit."""
        cut = truncated.values != 0 if isinstance(truncated, Timed) else bool(truncated)
        if cut is False:
            return
        times = self.snapshots.forks.times
        early = self._times[cut & (True if times is None else times) & (self._times >= depth)]
        if len(early) and early[0] < self.limit - 1:
            raise NotFinite(f"it can cut an episode off on step {early[0] + 1:,}, before max_steps")

    def outcomes(self, state: int, action: int) -> list[Outcome]:
        by_draws: dict[tuple[int, ...], list[tuple[Path, Stepped, bytes | None]]] = {}
        for path, (stepped, snapshot) in self.snapshots.forks.every(
            partial(self._step, state, action)
        ):
            by_draws.setdefault(path.draws, []).append((path, stepped, snapshot))
            if len(by_draws) > _MOST_OUTCOMES:
                raise NotFinite(f"one step has over {_MOST_OUTCOMES:,} outcomes")
        return [self._over_time(each) for each in by_draws.values()]

    def _over_time(self, paths: list[tuple[Path, Stepped, bytes | None]]) -> Outcome:
        """Join the paths that only the clock tells apart. It may change facts, and nothing else."""
        (path, stepped, snapshot), row = paths[0], paths[0][1].row
        if path.times is not None:
            if sum(
                np.count_nonzero(each.times) for each, _, _ in paths if each.times is not None
            ) != self.limit or any(
                (each.chance, state) != (path.chance, snapshot) for each, _, state in paths
            ):
                raise Needed(*self._counters)
            if any(each.row.tobytes() != row.tobytes() for _, each, _ in paths):
                row = np.empty((self.limit, len(self.stepper.names)))
                for each, stepped, _ in paths:
                    row[each.times] = np.broadcast_to(stepped.row, row.shape)[each.times]
        return Outcome(path.draws, float(path.chance), snapshot, row)
