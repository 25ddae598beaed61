"""`rewardlab play`: one episode, a step at a time."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rewardlab.casting import Cast, Wishes, cast
from rewardlab.errors import InputError, at
from rewardlab.pricing import Purse
from rewardlab.report.frames import OUTPUTS, Picture, captioned, save_gif, window
from rewardlab.tasks.acting import greedy, sample_actions
from rewardlab.tasks.task import Policy
from rewardlab.usercode import Sources, using

MOST_GIF_STEPS = 1024


class Moment(NamedTuple):
    step: int
    reward: float
    total: float
    ending: str | None
    picture: Picture | None

    def frame(self, title: str) -> np.ndarray:
        assert self.picture is not None
        step = f"step {self.step}" + (f": {self.ending}" if self.ending else "")
        return captioned(self.picture, title, step, self.reward, self.total)


def play(
    wishes: Wishes,
    seed: int,
    most_steps: int,
    gif: bool,
    live: bool = False,
    is_greedy: bool = False,
) -> tuple[Moment, Path | None]:
    """The last moment, and the GIF's path."""
    if wishes.random and is_greedy:
        raise InputError("give --random or --greedy, not both")
    frames = []
    with using(Sources()), ExitStack() as stack:
        found = cast(wishes)
        policy = greedy(found.problem.task.layout, found.policy) if is_greedy else found.policy
        show = stack.enter_context(window(found.task_name)) if live else None
        for moment in _moments(found, policy, seed, most_steps, draw=gif or live):
            if not (gif or live):
                continue
            if moment.picture is None:
                raise InputError(f"{found.task_name} cannot be drawn; evaluate it instead")
            frame = moment.frame(found.name)
            frames += [frame] * (gif and moment.step <= MOST_GIF_STEPS)
            if show and not show(frame):
                break
    if not gif:
        return moment, None
    save_gif(frames, path := OUTPUTS / f"trajectory-{found.name}.gif")
    return moment, path


def _moments(
    found: Cast, policy: Policy, seed: int, most_steps: int, draw: bool
) -> Iterator[Moment]:
    """The level is the one that `seed` gives in Gymnasium."""
    task, purse = found.problem.task, Purse(found.problem.reward, found.context)
    episode = task.episode(np.random.default_rng(seed), seed)
    rng, total = np.random.default_rng([seed, 1]), 0.0
    yield Moment(0, 0.0, 0.0, None, episode.picture() if draw else None)
    for step in range(1, most_steps + 1):
        (chosen,) = sample_actions(task.layout, policy(episode.packed()[None]), rng)
        batch = episode.step(task.to_action(chosen))
        with at("reward"):
            paid = purse.pay(batch)
        total += paid
        ending = "timeout" if batch.timeout.item() else None
        if batch.terminated.item():
            named = (
                name
                for name in ("success", "failure")
                if name in task.facts and batch.facts[name].item()
            )
            ending = next(named, "terminated")
        yield Moment(step, paid, total, ending, episode.picture() if draw else None)
        if ending:
            return
