"""Takes a model's transitions again, in a second copy whose fields have never had a stand-in."""

import math
from collections.abc import Collection, Sequence

import numpy as np

from rewardlab.tasks.discovery.forks import NotFinite
from rewardlab.tasks.discovery.routes import RESET, Link, Routes
from rewardlab.tasks.discovery.stepping import Stepper
from rewardlab.tasks.model import END

_RANDOM_STEPS = 1500
_DIFFERS = "a second copy of the environment does not always do what the first did"


class Checker:
    def __init__(
        self, stepper: Stepper, routes: Routes, level_seed: int | None, horizon: int
    ) -> None:
        self.stepper, self._routes = stepper, routes
        self._level_seed, self._horizon = level_seed, horizon
        self._may_vary: Collection[str] = ()
        self.erratic: set[str] = set()  # facts such as the time of day, which no model can hold

    def _differing(self, row: bytes, link: Link, time: int) -> list[str]:
        """Return the facts in which a real step is not the link, except those that it lacks."""
        expected = (
            link.row if len(link.row) == len(row) else link.row[time * len(row) :][: len(row)]
        )
        if row == expected:
            return []
        columns = self.stepper.names, memoryview(row).cast("d"), memoryview(expected).cast("d")
        names = []
        for name, real, known in zip(*columns, strict=True):
            if real != known and not math.isnan(known) and name not in self.erratic:
                if name in self._may_vary and real % 1 and known % 1:
                    self.erratic.add(name)
                else:
                    names.append(name)
        return names

    def _take(self, link: Link, time: int) -> bytes:
        if link.action == RESET:
            row = self.stepper.reset(self._level_seed, link.draws)
        else:
            row, terminated, truncated = self.stepper.step(link.action, link.draws)
            is_cut_short = bool(truncated) and not terminated
            if is_cut_short != link.is_truncated and time + 1 < self._horizon:
                raise NotFinite(f"{_DIFFERS}: it truncates an episode at another time")
        if names := self._differing(row, link, time):
            raise NotFinite(f"{_DIFFERS}: the fact {names[0]} differs")
        if self.stepper.forks.script() != link.draws:
            raise NotFinite(f"{_DIFFERS}: it makes other random draws")
        return row

    def play(self, route: Sequence[Link]) -> list[bytes]:
        """Return the rows of a real episode, which begins with its reset."""
        with self.stepper.forcing():
            return [self._take(link, max(time - 1, 0)) for time, link in enumerate(route)]

    def check(self, reported: Collection[str]) -> None:
        """Only a fact that is `reported` in `info`, and is no whole number, may be erratic."""
        with self.stepper.forcing():
            self._may_vary = reported
            self._take_every_transition()
            self._may_vary = ()
            self._play_at_random()

    def _take_every_transition(self) -> None:
        routes, here, time = self._routes, END, 0
        routes.untried = [links.copy() for links in routes.links]
        routes.find_depths()
        for start in routes.starts:
            self._take(start, 0)
        while (route := routes.onwards(here, self._horizon, self._horizon - time)) is not None:
            for link in route:
                if link.action == RESET:
                    self.stepper.reset(self._level_seed, link.draws)
                elif self.stepper.pass_through(link.action, link.draws):
                    raise NotFinite(f"{_DIFFERS}: it ends an episode at another time")
                here, time = link.target, 0 if link.action == RESET else time + 1
            self._take(link := routes.untried[here].pop(), time)
            here, time = link.target, time + 1

    def _play_at_random(self) -> None:
        """Check the generators' stand-ins: the model must know each step of real draws."""
        stepper, routes, rng = self.stepper, self._routes, np.random.default_rng(0)
        if not stepper.generators.calls:
            return
        num_actions = 1 + max(link.action for link in routes.links[0])
        steps, most = 0, min(_RANDOM_STEPS, 10 * sum(map(len, routes.links)))
        while steps < most:
            row = stepper.reset(steps if self._level_seed is None else self._level_seed)
            stepper.generators.sample_with(steps + 2**30)
            links = [link for link in routes.starts if not self._differing(row, link, 0)]
            for time in range(min(self._horizon, most)):
                action, steps = int(rng.integers(num_actions)), steps + 1
                row, terminated, truncated = stepper.step(action, ())
                links = [
                    link
                    for state in {link.target for link in links} - {END}
                    for link in routes.links[state]
                    if link.action == action and not self._differing(row, link, time)
                ]
                if not links:
                    raise NotFinite("real random draws give a step that forced ones did not")
                if terminated or truncated:
                    break
            steps += 5
