"""A Python environment as the audit sees it, with a model that is discovered on demand."""

import math
from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from typing import Any, TypeVar

import numpy as np
from rich.console import Console

from rewardlab.core.errors import InputError, NoModel, Undecided
from rewardlab.core.generators import keeping_global_generators
from rewardlab.core.usercode import FAULTS, blame, blaming
from rewardlab.tasks.discovery.bookkeeping import Bookkeeping, guess_bookkeeping, skippable
from rewardlab.tasks.discovery.checks import Checker
from rewardlab.tasks.discovery.forks import NotFinite
from rewardlab.tasks.discovery.keys import StateKeys
from rewardlab.tasks.discovery.models import Discovered, model_of
from rewardlab.tasks.discovery.routes import Routes
from rewardlab.tasks.discovery.stand_ins import FieldIsState
from rewardlab.tasks.discovery.stepping import CHANCE, Stepper
from rewardlab.tasks.discovery.uniform import CONTINUOUS
from rewardlab.tasks.discovery.walk import CarriedOver, Limits, NotRepeated, OwnLimit, Walk
from rewardlab.tasks.fields import Field
from rewardlab.tasks.grid import actions
from rewardlab.tasks.gym.adapted import Adaptation
from rewardlab.tasks.gym.goals import goal_name
from rewardlab.tasks.model import Model, ModelRequest

Result = TypeVar("Result")
_MOST_ACTIONS = 255
_STATES_PER_TRANSITION = 5  # how the limit on states limits the transitions in Python
_MOST_KEPT_TRANSITIONS = 500_000
_ACTION_NAMES = {
    "CliffWalkingEnv": ["up", "right", "down", "left"],
    "FrozenLakeEnv": ["left", "down", "right", "up"],
    "TaxiEnv": ["south", "north", "east", "west", "pickup", "dropoff"],
}


class Discoverer:
    """Finds and keeps the models of one environment's levels."""

    def __init__(
        self,
        adaptation: Adaptation,
        build: Callable[[], Any],
        facts: list[str],
        clock_facts: Collection[str],
        max_states: int,
        num_checkers: int = 1,
    ) -> None:
        """The first level is checked on that many further copies, and the others on one."""
        self._adaptation, self._clock_facts = adaptation, clock_facts
        self._most_transitions = max_states // _STATES_PER_TRANSITION
        self._found: dict[tuple[int | None, frozenset[Field]], Discovered | Undecided] = {}
        self._needed: set[Field] = set()  # the fields that have turned out to belong to the state
        self._reported: set[Field] = set()  # those that are not, but that some fact shows
        self._own_limit: int | None = None
        self.max_steps, self._is_limit_settled = adaptation.max_steps, False
        with self._deciding():
            if adaptation.encoding.layout.continuous:
                raise NotFinite("its actions are continuous")
            if adaptation.encoding.layout.num_actions > _MOST_ACTIONS:
                raise NotFinite(f"it has over {_MOST_ACTIONS} actions")
            self._stepper = stepper = Stepper(adaptation, build(), facts)
            self._guesses = guess_bookkeeping(adaptation, stepper)
            self._keys, self._constants_for = StateKeys(stepper.fields), -1
            self._checkers = [Stepper(adaptation, build(), facts) for _ in range(num_checkers)]
            self._is_grid = bool(stepper.adapted.inner and stepper.adapted.inner.is_grid)
            self.varies_by_level = self._is_grid or not self._starts_can_be_listed()
        self.endings = ["failure", "success"] if self._is_grid else self._endings()
        self._is_limit_settled = True

    def action_names(self) -> list[str]:
        env, encoding = self._stepper.adapted.env, self._adaptation.encoding
        count, name = encoding.layout.num_actions, str(goal_name(env.unwrapped))
        known = actions.NAMES if self._is_grid else _ACTION_NAMES.get(name)
        if known and len(known) == count and env.action_space == env.unwrapped.action_space:
            return list(known)
        return [str(encoding.to_action(index)) for index in range(count)]

    def _endings(self) -> list[str]:
        """Return the facts that are 0 or 1 on the first level, and end the episode if they hold."""
        discovered = self._level(0 if self.varies_by_level else None, frozenset())[0]
        names, rows = discovered.names, np.concatenate([*discovered.rows.values()])
        ends = rows[:, [names.index("terminated")]]
        only_ends = ((rows == 0) | (rows == 1) & (ends == 1)).all(axis=0)
        derived = self._adaptation.names.taken(None)
        return [n for n, holds in zip(names, only_ends, strict=True) if holds and n not in derived]

    def level_key(self, seed: int) -> Hashable:
        with self._deciding():
            return self._attempts(seed, self._fields_behind_facts(), Walk.level_key)

    def model(self, request: ModelRequest) -> Model:
        if "max_steps" in request.facts and self.max_steps != self._adaptation.max_steps:
            raise NoModel(
                f"a formula reads max_steps, which is {self._adaptation.max_steps:,}, but the "
                f"environment's own limit is {self.max_steps:,} steps"
            )
        wanted: frozenset[Field] = frozenset()
        while True:
            discovered, is_new = self._level(request.level_seed, wanted)
            if erratic := request.facts & discovered.checker.erratic:
                raise NoModel(f"the fact {min(erratic)} differs when the same step is taken twice")
            if not (missing := self._missing(discovered, request)):
                return model_of(discovered, request, is_new)
            if CHANCE in missing:
                raise NoModel(f"the task has no model: {CONTINUOUS}")
            assert not missing <= wanted
            wanted |= missing

    def _missing(self, discovered: Discovered, request: ModelRequest) -> set[Field]:
        """Return the fields that these facts need, and that the states leave out."""
        missing = set[Field]().union(*(discovered.behind.get(name, ()) for name in request.facts))
        timeless = request.facts - {*self._clock_facts} | request.earlier_facts
        return missing.union(discovered.counters if timeless & discovered.timed_facts else ())

    def _level(self, seed: int | None, wanted: frozenset[Field]) -> tuple[Discovered, bool]:
        """Return a level's transitions, and whether they have only now been found."""
        if is_new := (seed, wanted) not in self._found:
            kept = (known.size for known in self._found.values() if isinstance(known, Discovered))
            if sum(kept) > _MOST_KEPT_TRANSITIONS:
                self._found.clear()
            try:
                with self._deciding():
                    self._found[seed, wanted] = self._discover(seed, wanted)
            except Undecided as reason:
                self._found[seed, wanted] = reason
        if isinstance(discovered := self._found[seed, wanted], Undecided):
            raise discovered
        return discovered, is_new

    @contextmanager
    def _deciding(self) -> Iterator[None]:
        try:
            with keeping_global_generators(), blaming(self._adaptation.name, passing=Undecided):
                yield
        except NotFinite as reason:
            raise NoModel(f"the task has no model: {reason}") from None

    def _starts_can_be_listed(self) -> bool:
        """List the starts before and after a walk, as a walk can add fields to the state."""
        if not self._try_listing_starts():
            return False
        known = self._fields_behind_facts() | self._needed
        with suppress(Undecided):
            self._level(None, frozenset())
        return known == self._fields_behind_facts() | self._needed or self._try_listing_starts()

    def _fields_behind_facts(self) -> set[Field]:
        """Return the fields behind unknown facts, which a formula may yet read."""
        skipped = {field for field, _ in skippable(self._stepper.fields.layers)}
        return self._reported - self._guesses.carried_over - skipped

    def _try_listing_starts(self) -> bool:
        def list_starts(walk: Walk) -> None:
            walk.list_starts(0)
            walk.check_seeded_starts()

        needed, guesses = self._needed.copy(), deepcopy(self._guesses)
        try:
            self._attempts(None, self._fields_behind_facts(), list_starts)
        except NotFinite:
            # An error in a forced reset moves unrelated fields into the state, so undo that.
            self._needed, self._guesses, self._constants_for = needed, guesses, -1
            return False
        return True

    def _discover(self, seed: int | None, wanted: frozenset[Field]) -> Discovered:
        def run(walk: Walk) -> tuple[Walk, Routes]:
            walk.list_starts(self._adaptation.encoding.layout.num_actions)
            walk.run(lambda count: status.update(f"Discovering the model: {count:,} states"))
            return walk, walk.merged()

        with Console(stderr=True).status("Discovering the model") as status:
            walk, routes = self._attempts(seed, wanted, run)
            limit = self._longest_episode(walk, routes)
            names = self._stepper.names
            reported = {*names} - self._adaptation.names.taken(self._stepper.adapted.inner)
            while True:
                checker = Checker(self._checkers[-1], routes, seed, limit)
                with self._blaming_stand_ins(checker.stepper):
                    checker.check(reported)
                if len(self._checkers) == 1:
                    break
                self._checkers.pop()
        counters, behind = self._stepper.forks.counters_read, self._stepper.behind
        self._reported.update(*behind.values())
        return Discovered(
            routes, checker, counters, behind, limit, _bootstrap_obstacle(walk, routes, limit)
        )

    def _attempts(
        self, seed: int | None, wanted: Collection[Field], work: Callable[[Walk], Result]
    ) -> Result:
        """Do the work on new walks, until one leaves out of the state only what does not matter."""
        stepper, carried = self._stepper, set[Field]()
        while True:
            needed = self._needed.union(wanted)
            limits = self._limits(bool(self._guesses.counters.keys() - needed))
            bookkeeping = Bookkeeping(stepper, self._guesses, needed, limits.horizon)
            walk = Walk(stepper, self._keys, bookkeeping, seed, limits)
            stepper.behind, stepper.forks.counters_read = {}, set()
            try:
                with self._blaming_stand_ins(stepper), stepper.forcing(), bookkeeping.in_place():
                    if self._constants_for != len(self._needed):
                        walk.find_constants(self._needed)
                        self._constants_for = len(self._needed)
                    return work(walk)
            except FieldIsState as need:
                if CHANCE in need.fields:
                    raise NotFinite(CONTINUOUS) from None
                if self._needed.issuperset(need.fields):
                    place = stepper.fields.name(need.fields[0])
                    raise NotFinite(
                        f"it stores values from {place} where the audit cannot follow them; keep "
                        "that value in one attribute"
                    ) from None
                self._promote(need.fields)
            except OwnLimit as limit:
                if self._own_limit or self._is_limit_settled:
                    self._promote([*bookkeeping.counters])
                else:
                    self._own_limit = limit.steps
            except CarriedOver as carry:
                # The first time, a field may only have been made late, or may never be read.
                if carried.issuperset(carry.fields):
                    raise NotFinite(self._not_cleared(carry)) from None
                carried.update(carry.fields)
                self._guesses.unread.update(carry.fields)
                self._guesses.carried_over.update(carry.fields)
            except NotRepeated:
                if not self._keys.has_reordered_set:
                    raise
                self._keys.sort_sets()
                self._constants_for = -1

    def _promote(self, fields: Collection[Field]) -> None:
        """What is no step counter may still be unread. What is read belongs to the state."""
        for field in fields:
            if self._guesses.counters.pop(field, None):
                self._guesses.unread.add(field)
            else:
                self._needed.add(field)

    def _not_cleared(self, carry: CarriedOver) -> str:
        names = " or ".join([*dict.fromkeys(map(self._stepper.fields.name, carry.fields))][:3])
        if carry.varies_between_resets:
            return (
                f"two resets in a row, with one seed, can give {names or 'its state'} different "
                "values; set that in `reset`, from constants and `self.np_random` alone"
            )
        return (
            f"`reset` does not clear {names or 'all of its state'}, so what one episode does can "
            "change the next; set that anew in `reset`"
        )

    def _limits(self, has_counters: bool) -> Limits:
        """Without counters, the states themselves show where the environment ends an episode."""
        limit, own = self._adaptation.limit, self._own_limit or self.max_steps
        horizon = own if has_counters else limit or math.inf
        return Limits(horizon, horizon == limit, self._most_transitions, self._guesses.calls)

    def _longest_episode(self, walk: Walk, routes: Routes) -> int:
        """Return the time limit of the model. The first level settles it for all."""
        longest = walk.limits.horizon
        if longest > self.max_steps:
            longest = max(min(longest, routes.longest()), self.max_steps)
        if not self._is_limit_settled and longest < math.inf:
            self.max_steps = int(longest)
        if longest > self.max_steps:
            raise NotFinite(
                f"an episode can last longer than the {self.max_steps:,} steps that trials of it "
                "did; give it max_steps"
            )
        return self.max_steps

    @contextmanager
    def _blaming_stand_ins(self, stepper: Stepper) -> Iterator[None]:
        """An error is the user's only if the same actions raise it with real generators too."""
        try:
            yield
        except FAULTS as error:
            if isinstance(error, InputError | MemoryError):
                raise
            stepper.repeat_episode()
            cause = blame(self._adaptation.name, error)
            raise NotFinite(f"with its random draws forced, it fails at {cause}") from None


def _bootstrap_obstacle(walk: Walk, routes: Routes, limit: int) -> Undecided | None:
    """Say why the model cannot give a return that goes on past the end of an episode."""
    depths = routes.depths
    cut_on = {
        depths[state] + 1
        for state, links in enumerate(routes.links)
        if any(link.is_truncated for link in links)
    }
    if cut_on and (min(cut_on) < limit or walk.bookkeeping.counters):
        return NoModel(
            f"the environment reports `truncated` in some states, as early as step "
            f"{min(cut_on):,}, and a learner bootstraps there as if the episode went on; if such a "
            "step is a real ending, report it as `terminated`, or give `--time-limit deadline`"
        )
    if cut_on or walk.is_cut:
        return Undecided(
            "the task's states hold the time, or keep growing past the time limit; give "
            "`--time-limit deadline` to stop the model there"
        )
    return None
