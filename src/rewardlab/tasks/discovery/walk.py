"""Lists an environment's transitions by playing it. A state is recognised, and never restored.

The walk takes an untried action where it stands. Otherwise it follows known transitions, or resets.
"""

import math
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np

from rewardlab.core.usercode import FAULTS
from rewardlab.tasks.discovery.bookkeeping import Bookkeeping
from rewardlab.tasks.discovery.forks import MOST_OUTCOMES, Interruption, NotFinite, Script, Times
from rewardlab.tasks.discovery.keys import StateKeys, Unreadable
from rewardlab.tasks.discovery.routes import RESET, Link, Routes
from rewardlab.tasks.discovery.stand_ins import FieldIsState, Timed
from rewardlab.tasks.discovery.stepping import Stepper
from rewardlab.tasks.discovery.uniform import CONTINUOUS, Uniform
from rewardlab.tasks.fields import GENERATORS, Field
from rewardlab.tasks.model import END

_LAST = -2  # the target of a step that only the last moment of an episode allows
_NOTICED_AFTER, _FEWEST_REPEATS = 4000, 0.02
_REPORTED_EVERY = 1000  # transitions
_SPARE_STATES = 5000  # that may lie past the time limit, beyond as many as lie within it
_SEEDED_STARTS = 100
_REPEATED_RESETS = 100  # which show whether resets differ with no step between them
# Work is counted in calls of a function.
_WORK_PER_TRANSITION, _OWN_WORK, _DEAREST_STEP = 1500, 10, 600
_NOT_REPEATED = (
    "the same actions and draws do not always lead to the same state, so something outside the "
    "environment's Python objects affects it, such as a file or the time of day"
)


class Limits(NamedTuple):
    horizon: float  # the most steps of an episode
    is_enforced: bool  # whether an episode ends there even if the environment goes on
    transitions: int
    calls: float  # in one step of the environment


class OwnLimit(Interruption):
    """A step counter truncates episodes before the horizon."""

    def __init__(self, steps: int) -> None:
        self.steps = steps


class NotRepeated(NotFinite):
    """A known transition has come out differently."""


class CarriedOver(Interruption):
    """The same reset has left these fields with other values than before."""

    def __init__(self, fields: list[Field], varies_between_resets: bool) -> None:
        self.fields, self.varies_between_resets = fields, varies_between_resets


class Walk:
    """One attempt. It raises `FieldIsState` if a field that it leaves out of the state matters."""

    def __init__(
        self,
        stepper: Stepper,
        keys: StateKeys,
        bookkeeping: Bookkeeping,
        level_seed: int | None,  # None lists the outcomes of `reset` too
        limits: Limits,
    ) -> None:
        self._stepper, self._keys, self.bookkeeping = stepper, keys, bookkeeping
        self._level_seed, self.limits, self._forks = level_seed, limits, stepper.forks
        self.routes, self.is_cut, self.transitions = Routes(), False, 0
        self._states: dict[bytes, int] = {}
        self._first_choices: list[tuple[int, int]] = []
        self._at_starts: dict[Script, dict[Field, bytes]] = {}
        self._by_time: dict[tuple[int, int, Script], Link] = {}
        self._first_changes: list[int] = []  # the states in which some field first differed
        self._unchanged: list[tuple[int, Any]] | None = None
        self._here, self._steps, self._repeats, self._work = END, 0, 0, keys.work
        self._last_time = (self._forks.all_times + 1) // 2 if bookkeeping.counters else 0

    def start_key(self, seed: int | None, script: Script = ()) -> tuple[bytes, bytes]:
        """Reset, and return the start's key and its row."""
        self.bookkeeping.before_reset()
        row = self._stepper.reset(seed, script)
        self.bookkeeping.after_reset()
        self._keys.check_constants(steps=1)
        return self._key(1), row

    def level_key(self) -> tuple[bytes, bytes]:
        start = self.start_key(self._level_seed)
        self._keys.check_constants()
        return start

    def find_constants(self, changing: Collection[Field]) -> None:
        self._stepper.reset(self._level_seed)
        self.bookkeeping.after_reset()
        self._reading(lambda: self._keys.find_constants(changing), 1)

    def list_starts(self, num_actions: int) -> None:
        self._first_moves = [(action, (), 1) for action in reversed(range(num_actions))]
        script: Script | None = ()
        while script is not None:
            if len(self.routes.starts) == MOST_OUTCOMES:
                raise NotFinite(f"it has over {MOST_OUTCOMES:,} starts")
            key, row = self.start_key(self._level_seed, script)
            link = self._link(RESET, self._number(key, (RESET, RESET)), row)
            self.routes.add_link(RESET, link)
            self._at_starts[link.script], script = self._digests(), self._forks.next_script()

    def check_seeded_starts(self) -> None:
        """A reset may use its seed in other ways than to seed a generator."""
        self._stepper.check_no_draw_escaped()
        if any(self.start_key(seed)[0] not in self._states for seed in range(_SEEDED_STARTS)):
            raise NotFinite("its starts depend on the seed")

    def run(self, report: Callable[[int], None]) -> None:
        routes, horizon = self.routes, self.limits.horizon
        # Only paths of like length meet, so the first transitions show repeats if they are shallow.
        is_shallow = True
        while self._advance(min(2 * routes.least_depth() + 2, horizon) if is_shallow else horizon):
            if is_shallow and self._repeats + len(self._states) > _NOTICED_AFTER:
                is_shallow = False
                self._check_repeats()
            if self._is_over_limit():
                raise NotFinite(self._too_large())
            if self.transitions % _REPORTED_EVERY == 0:
                report(len(self._states))
        self._pass_the_horizon()
        self._keys.check_constants()
        self._stepper.check_no_draw_escaped()
        for state in {*self._first_changes, len(self._states) - 1}:
            if routes.depths[state] < horizon:  # a reset must forget whatever an episode changed
                self._travel([*(route := routes.to(state)), route[0]])

    def _check_repeats(self) -> None:
        if self._repeats < _FEWEST_REPEATS * _NOTICED_AFTER:
            raise NotFinite(
                f"over {1 - _FEWEST_REPEATS:.0%} of its first {_NOTICED_AFTER:,} transitions led "
                "to a new state, so its state looks continuous, or holds the episode's history"
            )

    def _is_over_limit(self) -> bool:
        limits = self.limits
        work = self._steps * min(limits.calls + _OWN_WORK, _DEAREST_STEP) + self._keys.work
        most_work = self._work + limits.transitions * _WORK_PER_TRANSITION
        return self.transitions > limits.transitions or work > most_work

    def _too_large(self) -> str:
        if self.transitions > self.limits.transitions:
            return f"it has over {self.limits.transitions:,} transitions"
        return f"{self._steps:,} steps did not list its transitions, and more would take too long"

    def _pass_the_horizon(self) -> None:
        """A bootstrapped return goes past the limit, so list those states too if they are few."""
        within = sum(depth < self.limits.horizon for depth in self.routes.depths)
        try:
            while not self.is_cut and self._advance(math.inf):
                is_endless = len(self._states) > 2 * within + _SPARE_STATES
                self.is_cut = is_endless or self._is_over_limit()
        except (NotFinite, *FAULTS) as error:  # an environment need not work past its limit
            if isinstance(error, NotRepeated) and self._keys.has_reordered_set:
                raise
            self.is_cut = True

    def _advance(self, reach: float) -> bool:
        """Go to a state of less depth than `reach`, and try something there, if there is one."""
        if (route := self.routes.onwards(self._here, reach)) is None:
            return False
        if route:
            self._travel(route)
        self._try(*self.routes.untried[self._here].pop())
        return True

    def _travel(self, route: list[Link]) -> None:
        stepper, bookkeeping = self._stepper, self.bookkeeping
        self._steps += len(route)
        has_stand_ins = bool(bookkeeping.hidden)
        for link in route:
            if link.action == RESET:
                self._restart(link)
                continue
            if has_stand_ins:
                bookkeeping.before_step()
            if stepper.pass_through(link.action, link.script):
                raise NotRepeated(_NOT_REPEATED)
            if has_stand_ins:
                bookkeeping.after_step(self._going_on())
        self._here = link.target
        if link.action != RESET and self._states.get(self._key(self._going_on())) != self._here:
            self._keys.check_constants()
            raise NotRepeated(_NOT_REPEATED)

    def _restart(self, start: Link) -> None:
        def reset() -> bytes:
            return self.start_key(self._level_seed, start.script)[0]

        if self._states.get(key := reset()) != start.target:
            fields = self._differences(self._at_starts[start.script])
            raise CarriedOver(fields, any(reset() != key for _ in range(_REPEATED_RESETS)))

    def _going_on(self) -> Times:
        return self._forks.times & ~self._last_time or self._forks.times

    def _try(self, action: int, script: Script, count: int) -> None:
        """Take the `count`th outcome of an action."""
        source, forks = self._here, self._forks
        self.bookkeeping.before_step()
        row, terminated, truncated = self._stepper.step(action, script)
        is_truncated, is_last = (False, False) if terminated else self._truncation(truncated)
        earlier = self._by_time.get((source, action, forks.draws())) if is_last else None
        if earlier and earlier.is_truncated:  # by the state, whether or not the time is up too
            is_truncated, is_last = True, False
        if terminated or is_truncated:
            target = END
        else:
            self.bookkeeping.after_step(self._going_on())
            key = self._key(self._going_on())
            target = (
                self._states.get(key, _LAST) if is_last else self._number(key, (source, action))
            )
        self._keys.check_constants(steps=1)
        link = self._link(action, target, row, is_truncated)
        if link.times != forks.all_times:
            self._check_timeless(source, link, is_last)
        if (following := forks.next_script()) is not None:
            if count == MOST_OUTCOMES:
                raise NotFinite(f"one step has over {MOST_OUTCOMES:,} outcomes")
            self.routes.untried[source].append((action, following, count + 1))
        self.routes.add_link(source, link._replace(target=_LAST) if is_last else link)
        self._here, self._steps = target, self._steps + 1
        self.transitions += not is_last

    def _truncation(self, truncated: Any) -> tuple[bool, bool]:
        """Tell whether the state truncates this step, and whether it is only an episode's last."""
        cut = truncated.when_true() if type(truncated) is Timed else -bool(truncated)
        times, last = self._forks.times, self._last_time
        if (cut := cut & times) & ~last:
            if cut == times and cut & 1:
                return True, False
            raise OwnLimit((cut & -cut).bit_length())
        if times & last and not (cut or self.limits.is_enforced):
            raise FieldIsState(*self.bookkeeping.counters)
        return False, times == cut != self._forks.all_times

    def _check_timeless(self, source: int, link: Link, is_last: bool) -> None:
        """A step counter may change facts, and nothing else."""
        first = self._by_time.setdefault((source, link.action, link.draws), link)
        same_end = first.target != END if is_last else first.target == link.target
        if not same_end and self._keys.has_reordered_set:
            raise NotRepeated(_NOT_REPEATED)
        if not same_end or (first.probability, first.is_truncated) != (
            link.probability,
            link.is_truncated,
        ):
            raise FieldIsState(*self.bookkeeping.counters)

    def _link(self, action: int, target: int, row: bytes, is_truncated: bool = False) -> Link:
        forks = self._forks
        outcome = forks.script(), forks.draws(), forks.times, forks.probability()
        return Link(action, *outcome, target, row, is_truncated)

    def _number(self, key: bytes, choice: tuple[int, int]) -> int:
        """`choice` is the state and the action that have led here."""
        if key in self._states:
            self._repeats += self._first_choices[state := self._states[key]] != choice
            return state
        self._first_choices.append(choice)
        state = self._states[key] = self.routes.add_state(self._first_moves.copy())
        values = self._keys.values
        before = [*enumerate(values)] if self._unchanged is None else self._unchanged
        self._unchanged = [(n, old) for n, old in before if n < len(values) and values[n] == old]
        if len(self._unchanged) < len(before):
            self._first_changes.append(state)
        return state

    def _key(self, times: Times) -> bytes:
        return self._reading(self._keys.key, times)

    def _reading(self, read: Callable[[], Any], times: Times) -> Any:
        try:
            return read()
        except Unreadable as unreadable:
            value = unreadable.value
        if type(value) in (Timed, Uniform) and self.bookkeeping.hide_derived(times):
            return self._reading(read, times)
        if type(value) is Timed:
            raise FieldIsState(value.field)
        raise NotFinite(
            CONTINUOUS if type(value) is Uniform else unreadable_reason(self._stepper, value)
        )

    def _digests(self) -> dict[Field, bytes]:
        return {field: self._keys.digest(value) for field, value in self._stepper.fields.items()}

    def _differences(self, earlier: dict[Field, bytes]) -> list[Field]:
        """Return the innermost fields whose values are not as they were."""
        self._keys.check_constants()
        now = self._digests()
        differing = [field for field in now | earlier if now.get(field) != earlier.get(field)]
        return [field for field in differing if not _holds_any(field, differing, now, earlier)]

    def merged(self) -> Routes:
        """Return the transitions with one link for all times, and none that is past the horizon.

        Only an episode's last step leads past it, so such a link may as well stay where it is.
        """
        routes, merged = self.routes, Routes()
        routes.find_depths()
        horizon = self.limits.horizon if self.is_cut else math.inf
        kept = [state for state, depth in enumerate(routes.depths) if depth < horizon]
        numbers = {state: merged.add_state([]) for state in kept} | {END: END}
        for link in routes.starts:
            merged.add_link(RESET, link._replace(script=link.draws, target=numbers[link.target]))
        for source, state in enumerate(kept):
            outcomes: dict[tuple[int, Script], list[Link]] = {}
            for link in routes.links[state]:
                outcomes.setdefault((link.action, link.draws), []).append(link)
            for links in outcomes.values():
                link = links[0] if links[0].times == self._forks.all_times else self._joined(links)
                if (target := numbers.get(link.target, source)) != link.target:
                    link = link._replace(target=target)
                merged.add_link(source, link)
        merged.find_depths()
        return merged

    def _joined(self, links: list[Link]) -> Link:
        all_times, first = self._forks.all_times, links[0]
        if sum(link.times for link in links) != all_times:  # some times draw otherwise
            raise FieldIsState(*self.bookkeeping.counters)
        row = first.row
        if any(link.row != row for link in links):
            rows = np.empty((all_times.bit_length(), len(self._stepper.names)))
            for link in links:
                mask = np.array([*f"{link.times:0{len(rows)}b}"[::-1]]) == "1"
                own = np.frombuffer(link.row).reshape(-1, rows.shape[1])
                rows[mask] = np.broadcast_to(own, rows.shape)[mask]
            row = rows.tobytes()
        return first._replace(script=first.draws, times=all_times, row=row)


def _holds_any(
    field: Field, differing: Collection[Field], now: Collection[Field], earlier: Collection[Field]
) -> bool:
    """Tell whether a field within this one, and there both times, explains its difference."""
    return any(other[:-1] == field and other in now and other in earlier for other in differing)


def unreadable_reason(stepper: Stepper, value: Any) -> str:
    fields = stepper.fields
    place = next((fields.name(field) for field, held in fields.items() if held is value), "it")
    if isinstance(value, GENERATORS):
        return f"{place} holds a random generator whose draws the audit cannot force"
    return f"{place} holds a {type(value).__name__} object, whose state the audit cannot read"
