"""Keeps step counters, totals and histories out of the state, for as long as nothing reads them."""

import sys
import traceback
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import islice, pairwise
from typing import Any, NamedTuple

import numpy as np
from gymnasium import ObservationWrapper, Space, wrappers

from rewardlab.core.generators import global_generators, state_key
from rewardlab.core.usercode import FAULTS
from rewardlab.tasks.discovery.forks import NotFinite, Times
from rewardlab.tasks.discovery.stand_ins import FieldIsState, History, Timed, Unread
from rewardlab.tasks.discovery.stepping import CHANCE, Stepper
from rewardlab.tasks.discovery.uniform import Uniform
from rewardlab.tasks.fields import Field, Fields, member
from rewardlab.tasks.gym.adapted import Adaptation

_STEPS, _LENGTH, _MOST_EPISODES = 300, 40, 30  # of the random episodes
_NUMBERS = (int, float, np.int64, np.int32, np.float64, np.float32)
# Gymnasium's wrappers whose state changes one part of a step's result, and nothing else.
_OBSERVATION, _REWARD = 0, 1
_STATEFUL_WRAPPERS = {
    wrappers.DelayObservation: _OBSERVATION,
    wrappers.FrameStackObservation: _OBSERVATION,
    wrappers.NormalizeObservation: _OBSERVATION,
    wrappers.TimeAwareObservation: _OBSERVATION,
    wrappers.NormalizeReward: _REWARD,
}
_COLLECTIONS = (list, deque, set, dict, np.ndarray)


class Guesses(NamedTuple):
    """What random play suggests. A walk proves each guess, or puts its field into the state."""

    counters: dict[Field, tuple[float, float]]  # each one's first value, and its change in a step
    histories: set[Field]  # the counters that are the lengths of lists
    unread: set[Field]
    carried_over: set[Field]  # those that differed when a seed was repeated
    calls: float  # of functions in a step, which measures its cost on any machine


def _measure(value: Any) -> float | None:
    if type(value) in (list, deque):
        return len(value)
    return value if type(value) in _NUMBERS else None


def guess_bookkeeping(adaptation: Adaptation, stepper: Stepper) -> Guesses:
    fields, adapted = stepper.fields, stepper.adapted
    watched = [
        field
        for field, value in fields.items()
        if (value is None or _measure(value) is not None) and _may_be_hidden(stepper, field)
    ]
    actions = iter(adaptation.encoding.random_actions(_MOST_EPISODES * _LENGTH, 0))
    episodes, events, at_starts, at_ends = list[list[Any]](), list[str](), [], []
    while len(episodes) < _MOST_EPISODES and sum(map(len, episodes)) < _STEPS:
        adapted.reset(adaptation, max(len(episodes), 1))
        at_starts.append(_generator_states(fields))
        episodes.append(moments := [[_measure(fields.get(field)) for field in watched]])
        for step, action in enumerate(islice(actions, min(adaptation.limit or _LENGTH, _LENGTH))):
            with nullcontext() if step or sys.getprofile() else _profiled(events):
                _, _, terminated, truncated, _ = adapted.env.step(action)
            moments.append([_measure(fields.get(field)) for field in watched])
            if terminated or truncated:
                break
        at_ends.append(_generator_states(fields))
    for key, first in at_starts[0].items():
        is_drawn_from = any(states.get(key) != first for states in at_ends)
        if is_drawn_from and all(states.get(key) == first for states in at_starts):
            raise NotFinite(
                "every reset gives its generator the same seed, so its draws are not random"
            )
    guesses = Guesses({}, set(), set(), set(), len(events) / 2 / len(episodes))
    for column, field in enumerate(watched):
        courses = [[moment[column] for moment in moments] for moments in episodes]
        values = {value for course in courses for value in course}
        is_rare_total = values == {0} and field[0] < len(fields.layers)
        is_number = None not in values and type(fields.get(field)) in (int, float, np.int64, list)
        if is_number and (counter := _as_counter(courses)):
            guesses.counters[field] = counter
            if type(fields.get(field)) is list:
                guesses.histories.add(field)
        elif len(values) > 1 or is_rare_total:
            guesses.unread.add(field)
        if courses[0][0] != courses[1][0]:
            guesses.carried_over.add(field)
    return guesses


def _as_counter(courses: list[list[float]]) -> tuple[float, float] | None:
    if any(len(course) > 2 for course in courses):
        courses = [course[:-1] for course in courses]  # the last step may return before it counts
    changes = [after - before for course in courses for before, after in pairwise(course)]
    is_steady = changes and changes[0] and np.allclose(changes, changes[0], 1e-9, 0)
    return (courses[0][0], changes[0]) if is_steady and len({c[0] for c in courses}) == 1 else None


@contextmanager
def _profiled(events: list[str]) -> Iterator[None]:
    """Note each call of a function, and each return."""
    sys.setprofile(lambda frame, event, argument: events.append(event))
    try:
        yield
    finally:
        sys.setprofile(None)


def _may_be_hidden(stepper: Stepper, field: Field) -> bool:
    holder = stepper.fields.holder(field)
    layers = stepper.fields.layers
    is_recorders = field[0] < len(layers) and layers[field[0]] is stepper.adapted.inner
    is_skipped = field[0] < len(layers) and type(layers[field[0]]) in _STATEFUL_WRAPPERS
    return not (is_recorders or is_skipped or isinstance(holder, list | tuple | deque | Space))


def _generator_states(fields: Fields) -> dict[Any, bytes]:
    every: dict[Any, Any] = {**fields.generators(), **dict(enumerate(global_generators()))}
    return {key: state_key(generator) for key, generator in every.items()}


def skippable(layers: Sequence[Any]) -> Iterator[tuple[Field, int]]:
    """Yield the wrappers that a walk may skip, each with the part that is then unread."""
    parts = set()
    for number, layer in reversed([*enumerate(layers)]):  # from the innermost wrapper outwards
        is_theirs = type(layer).__module__.startswith("gymnasium.")
        if (part := _STATEFUL_WRAPPERS.get(type(layer))) is not None:
            parts.add(part)
            yield (number, "step"), part
        elif _OBSERVATION in parts and is_theirs and isinstance(layer, ObservationWrapper):
            yield (number, "step"), _OBSERVATION


def _skipping(inner: Any, name: str, part: int, unread: Unread) -> Callable[..., Any]:
    def call(*arguments: Any, **settings: Any) -> Any:
        result = getattr(inner, name)(*arguments, **settings)
        return *result[:part], unread, *result[part + 1 :]

    return call


def _references(holder: Any, key: Any) -> int:
    return sys.getrefcount(member(holder, key))


_SOLE_REFERENCE = _references({0: []}, 0)


class Bookkeeping:
    """Puts stand-ins into the guessed fields between steps, so that no key sees their values."""

    def __init__(
        self, stepper: Stepper, guesses: Guesses, needed: Collection[Field], horizon: float
    ) -> None:
        self._stepper, self._fields = stepper, stepper.fields
        self._unread = [field for field in guesses.unread if field not in needed]
        self._histories = guesses.histories
        self._derived: list[Field] = []  # those in which a step stores what a stand-in gave it
        self.counters: dict[Field, Timed] = {}
        self._after: dict[Field, Timed] = {}  # what each counter must be after a step
        for field, (first, change) in guesses.counters.items():
            if field not in needed:
                values = np.append(first, np.full(int(horizon), change)).cumsum()
                self.counters[field] = Timed(stepper.forks, field, values[:-1])
                self._after[field] = Timed(stepper.forks, field, values[1:])
        self._skipped = [pair for pair in skippable(self._fields.layers) if pair[0] not in needed]
        stepper.forks.all_times = (1 << int(horizon)) - 1 if self.counters else 1

    @property
    def hidden(self) -> list[Field]:
        return [*self.counters, *self._unread, *(field for field, _ in self._skipped)]

    def before_step(self) -> None:
        for field, timed in self.counters.items():
            self._fields.put(field, History(timed) if field in self._histories else timed)

    def _count(self, field: Field) -> Any:
        value = self._fields.get(field)
        return value.length if type(value) is History else value

    def before_reset(self) -> None:
        for field in self._histories.intersection(self.counters):
            self._fields.put(field, History(Unread(field, 0)))

    def after_reset(self) -> None:
        for field, timed in self.counters.items():
            is_shared = type(self._fields.get(field)) is list and self._is_shared(field)
            if is_shared or _measure(self._count(field)) != timed.value:
                raise FieldIsState(field)
        self._hide(1)

    def after_step(self, times: Times) -> None:
        """`times` are those at which the step could have been taken, with the episode going on."""
        for field, expected in self._after.items():
            if (value := self._count(field)) is not expected:
                if type(value) is not Timed or not np.array_equal(value.values, expected.values):
                    raise FieldIsState(field)
                self._after[field] = value
        self._hide(times)

    def _hide(self, times: Times) -> None:
        fields = self._fields
        for field, timed in self.counters.items():
            fields.put(field, Unread(field, [] if field in self._histories else timed.value))
        for field in self._derived:
            if type(value := fields.get(field)) is Timed:
                fields.put(field, value.stored(times))
            elif type(value) is Uniform:
                fields.put(field, Unread(CHANCE, 0.0))
        for field in self._unread:
            kind = type(fields.get(field))
            if kind is not Unread and self._can_stand_in(field, kind):
                fields.put(field, Unread(field, fields.get(field)))

    def _can_stand_in(self, field: Field, kind: type) -> bool:
        """None and other objects may be tested by identity, which no stand-in would notice."""
        if kind not in _COLLECTIONS:
            return kind in (*_NUMBERS, bool, np.bool_, str, tuple)
        return not self._is_shared(field) and getattr(self._fields.get(field), "base", None) is None

    def _is_shared(self, field: Field) -> bool:
        """Another reference to a collection would miss what is written to its stand-in."""
        return _references(self._fields.holder(field), field[-1]) > _SOLE_REFERENCE

    def _suspects(self, error: BaseException) -> list[Field]:
        """Return the fields whose stand-ins may have caused an error, the likeliest if known."""
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        nearby = {value.field for value in frame.f_locals.values() if isinstance(value, Unread)}
        likely = nearby | self._stepper.forks.counters_read
        return [field for field in self.hidden if field in likely] or self.hidden

    def hide_derived(self, times: Times) -> bool:
        """Find the fields that hold a number from a stand-in. Return whether any was new."""
        holding = (f for f, value in self._fields.items() if type(value) in (Timed, Uniform))
        new = [field for field in holding if field not in self._derived]
        self._derived += new
        self._hide(times)
        return bool(new)

    @contextmanager
    def in_place(self) -> Iterator[None]:
        """Afterwards, leave a plain value in each field that holds a stand-in."""
        for field, part in self._skipped:
            wrapper = self._fields.holder(field)
            for name in ("step", "reset") if part == _OBSERVATION else ("step",):
                setattr(wrapper, name, _skipping(wrapper.env, name, part, Unread(field, None)))
        try:
            yield
        except FAULTS as error:
            if suspects := self._suspects(error):
                raise FieldIsState(*suspects) from None
            raise
        finally:
            for field, _ in self._skipped:
                for name in ("step", "reset"):
                    vars(self._fields.holder(field)).pop(name, None)
            for field, value in list(self._fields.items()):
                if type(value) in (Timed, Unread, History, Uniform):
                    self._fields.put(field, getattr(value, "value", 0.0))
