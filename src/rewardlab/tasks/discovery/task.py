"""A Python environment as the audit sees it, with a model that is discovered on demand."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from rich.console import Console

from rewardlab.core.errors import NoModel, Undecided
from rewardlab.core.random_streams import keeping_global_generators
from rewardlab.core.usercode import blaming
from rewardlab.tasks.discovery import checks
from rewardlab.tasks.discovery.bookkeeping import HIDDEN_STATE, find_bookkeeping
from rewardlab.tasks.discovery.enumeration import Enumeration
from rewardlab.tasks.discovery.forks import NotFinite
from rewardlab.tasks.discovery.models import model_of
from rewardlab.tasks.discovery.snapshots import Snapshots
from rewardlab.tasks.discovery.stepping import Stepper
from rewardlab.tasks.discovery.symbols import Field, Needed
from rewardlab.tasks.facts import is_action_fact
from rewardlab.tasks.grid import actions
from rewardlab.tasks.gym.adapted import Adaptation, AdaptedEnv
from rewardlab.tasks.gym.goals import goal_name
from rewardlab.tasks.model import Model, ModelRequest

_MOST_ACTIONS = 255
_STATES_PER_STEP = 5  # how the limit on states limits the steps of Python
_MOST_KEPT_STEPS = 500_000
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
        env: Any,
        facts: list[str],
        clock_facts: set[str],
        max_states: int,
    ) -> None:
        self._max_states = max_states
        layout = adaptation.encoding.layout
        self._adaptation, self._adapted, self._clock_facts = (
            adaptation,
            AdaptedEnv(env),
            clock_facts,
        )
        self._found: dict[int | None, Enumeration | Undecided] = {}
        self._needed: set[Field] = set()
        self._remembered: set[str] = set()
        self.is_grid = bool(self._adapted.inner and self._adapted.inner.is_grid)
        with self._deciding():
            if layout.continuous:
                raise NotFinite("its actions are continuous")
            if layout.num_actions > _MOST_ACTIONS:
                raise NotFinite(f"it has over {_MOST_ACTIONS} actions")
            self._stepper = Stepper(adaptation, self._adapted, facts)
            self._snapshots = Snapshots(self._adapted)
            self._bookkeeping = find_bookkeeping(adaptation, self._adapted, self._snapshots)
            self.varies_by_level = self.is_grid or not self._can_list_starts()

    def action_names(self) -> list[str]:
        env, encoding = self._adapted.env, self._adaptation.encoding
        count = encoding.layout.num_actions
        known = actions.NAMES if self.is_grid else _ACTION_NAMES.get(str(goal_name(env.unwrapped)))
        if known and len(known) == count and env.action_space == env.unwrapped.action_space:
            return list(known)
        return [str(encoding.to_action(each)) for each in range(count)]

    def endings(self) -> list[str]:
        """Return the facts that are 0 or 1 on the first level, and end the episode if they hold."""
        if self.is_grid:
            return ["failure", "success"]
        level = 0 if self.varies_by_level else None
        self.model(ModelRequest(level, frozenset(), frozenset(), self._max_states))
        found, names = self._found[level], self._stepper.names
        assert isinstance(found, Enumeration)
        rows = np.concatenate([np.atleast_2d(link.row) for each in found.choices for link in each])
        ends = rows[:, [names.index("terminated")]]
        only_ends = ((rows == 0) | (rows == 1) & (ends == 1)).all(axis=0)
        derived = self._adaptation.names.taken(None)
        return [n for n, holds in zip(names, only_ends, strict=True) if holds and n not in derived]

    @contextmanager
    def _deciding(self) -> Iterator[None]:
        try:
            with keeping_global_generators(), blaming(self._adaptation.name, passing=Undecided):
                yield
        except NotFinite as reason:
            raise NoModel(f"the task has no model: {reason}") from None

    def _attempt(self, level_seed: int | None, most_steps: int) -> Enumeration:
        adaptation, names = self._adaptation, self._stepper.names
        found = Enumeration(
            self._snapshots,
            self._stepper,
            level_seed,
            adaptation.max_steps,
            adaptation.encoding.layout.num_actions,
            most_steps,
            [names.index(name) for name in sorted(self._remembered)],
        )
        found.begin(self._bookkeeping, self._needed)
        return found

    def _can_list_starts(self) -> bool:
        while True:
            try:
                found = self._attempt(None, 0)
                with self._snapshots.forking():
                    self._snapshots.choose(self._needed, found.left_out)
                    return bool(found.resets())
            except Needed as fields:
                self._needed.update(fields.fields)
            except (NotFinite, TypeError, ValueError):  # a continuous draw can raise either
                return False

    def level_key(self, seed: int) -> Hashable:
        with self._deciding():
            self._stepper.reset(seed)
            return self._snapshots.dumps(self._snapshots.fields())

    def model(self, request: ModelRequest) -> Model:
        level, is_new = request.level_seed, False
        while True:
            if level not in self._found:
                self._forget_old_levels()
                try:
                    self._found[level], is_new = self._discover(level, request.max_states), True
                except Undecided as reason:
                    self._found[level] = reason
            if isinstance(found := self._found[level], Undecided):
                raise found
            if not self._widen_state(found, request):
                return model_of(found, request.facts, is_new)
            self._found.clear()

    def _forget_old_levels(self) -> None:
        kept = [each for each in self._found.values() if isinstance(each, Enumeration)]
        if sum(each.steps for each in kept) > _MOST_KEPT_STEPS:
            self._found.clear()

    def _widen_state(self, found: Enumeration, request: ModelRequest) -> bool:
        """Add to the state whatever these facts need of it. Return whether anything was missing."""
        names, links = self._stepper.names, [link for each in found.choices for link in each]
        rows = np.concatenate([np.atleast_2d(each.row) for each in links])
        unknown = {
            name for name, lacks in zip(names, np.isnan(rows).any(axis=0), strict=True) if lacks
        }
        timed = {
            names[at]
            for each in links
            if each.row.ndim > 1
            for at in np.flatnonzero((each.row != each.row[0]).any(axis=0))
        }
        wanted = (
            request.facts & (unknown | timed - self._clock_facts) | request.earlier_facts & timed
        )
        if wanted and found.left_out:
            likely = (self._stepper.in_info | self._bookkeeping.counters.keys()) - self._needed
            self._needed |= likely or found.left_out.keys()
            return True
        ambiguous = {name for name, varies in zip(names, found.ambiguous, strict=True) if varies}
        missing = {name for name in request.earlier_facts & ambiguous if not is_action_fact(name)}
        self._remembered |= missing
        return bool(missing)

    def _discover(self, level_seed: int | None, max_states: int) -> Enumeration:
        with self._deciding(), Console(stderr=True).status("Discovering the model") as status:
            while True:
                try:
                    found = self._attempt(level_seed, max_states // _STATES_PER_STEP)
                    self._run(found, lambda count: status.update(f"Discovering: {count:,} states"))
                    return found
                except Needed as fields:
                    if self._needed.issuperset(fields.fields):
                        raise NotFinite("its state cannot be restored") from None
                    self._needed.update(fields.fields)

    def _run(self, found: Enumeration, report: Any) -> None:
        snapshots, rng = self._snapshots, np.random.default_rng(0)
        hidden = snapshots.hidden_state()

        def check_hidden_state(count: int) -> None:
            if snapshots.hidden_state() != hidden:
                raise NotFinite(HIDDEN_STATE)
            report(count)

        with snapshots.forking():
            found.run(check_hidden_state)
            check_hidden_state(len(found.states))
            checks.check_repeats(found, rng)
        checks.check_forgets(found, rng)
        checks.check_far_states(found, rng)
        checks.check_random_play(found, rng)
        check_hidden_state(len(found.states))
