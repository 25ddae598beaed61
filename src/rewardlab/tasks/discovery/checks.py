"""Checks an enumerated model against the real environment, in which nothing is restored."""

from collections.abc import Sequence

import numpy as np

from rewardlab.tasks.discovery.enumeration import Enumeration, Link
from rewardlab.tasks.discovery.forks import NotFinite
from rewardlab.tasks.model import END

_REPEATED, _WALKED_STEPS, _RANDOM_STEPS, _RESETS = 3000, 4000, 1500, 8
_DIFFERS = (
    "a real episode differs from the discovered model, which must lack some of its state or "
    "randomness"
)


def _agrees(row: np.ndarray, link: Link, time: int) -> bool:
    """Tell whether a real step's facts match the model's. Facts that it lacks (NaN) are skipped."""
    expected = link.row if link.row.ndim == 1 else link.row[time]
    return bool(((row == expected) | np.isnan(expected)).all())


def walk(found: Enumeration, start: Link, steps: Sequence[tuple[int, Link]]) -> np.ndarray:
    """Play these steps from a real reset, with chance forced. Return the start's row and theirs."""
    stepper, snapshots = found.stepper, found.snapshots
    rows = [] if found.level_seed is None else [stepper.reset(found.level_seed)]
    with snapshots.forking():
        snapshots.forks.follow(start.draws)
        rows = rows or [stepper.reset(None)]
        for time, (action, link) in enumerate(steps):
            snapshots.forks.follow(link.draws)
            row, terminated, _ = stepper.step(action)
            if terminated != (link.target == END) or not _agrees(row, link, time):
                raise NotFinite(_DIFFERS)
            rows.append(row)
    return np.array(rows)


def check_repeats(found: Enumeration, rng: np.random.Generator) -> None:
    """Take transitions again in another order, which state outside the snapshots would change."""
    for choice in rng.permutation(len(found.choices))[:_REPEATED].tolist():
        again = found.outcomes(*divmod(choice, found.num_actions))
        earlier = found.choices[choice]
        if len(again) != len(earlier):
            raise NotFinite(_DIFFERS)
        for outcome, link in zip(again, earlier, strict=True):
            target = None if link.target == END else found.states[link.target]
            is_elsewhere = outcome.snapshot != target and not found.is_cut
            if is_elsewhere or outcome.row.tobytes() != link.row.tobytes():
                raise NotFinite(_DIFFERS)


def check_forgets(found: Enumeration, rng: np.random.Generator) -> None:
    """Check that a reset leads to the same state, whatever the episode before it did."""
    snapshots, start = found.snapshots, found.starts[0]
    for state in (len(found.states) - 1, *rng.integers(len(found.states), size=_RESETS)):
        snapshots.restore(found.states[state], found.at_reset)
        walk(found, start, [])
        with snapshots.forking():
            if snapshots.save() != found.states[start.target]:
                raise NotFinite("it remembers something from one episode to the next")


def check_far_states(found: Enumeration, rng: np.random.Generator) -> None:
    """Walk to states that random play would seldom reach, and take one more step there."""
    walked = 0
    for choice in rng.permutation(len(found.choices)).tolist():
        state, action = divmod(choice, found.num_actions)
        steps = [(action, found.choices[choice][rng.integers(len(found.choices[choice]))])]
        while (parent := found.parents[state])[0] >= 0:
            state, action = divmod(parent[0], found.num_actions)
            steps.append((action, parent[1]))
        walk(found, parent[1], steps[::-1][: found.limit])
        if (walked := walked + len(steps) + 20) > _WALKED_STEPS:
            return


def check_random_play(found: Enumeration, rng: np.random.Generator) -> None:
    """Play at random with the real generators, and check that the model knows each step."""
    steps = 0
    while steps < _RANDOM_STEPS:
        row = found.stepper.reset(steps if found.level_seed is None else found.level_seed)
        links = [each for each in found.starts if _agrees(row, each, 0)]
        for time in range(min(found.limit, _RANDOM_STEPS)):
            action, steps = int(rng.integers(found.num_actions)), steps + 1
            row, terminated, _ = found.stepper.step(action)
            links = [
                each
                for state in {link.target for link in links}
                for each in found.choices[state * found.num_actions + action]
                if terminated == (each.target == END) and _agrees(row, each, time)
            ]
            if not links:
                raise NotFinite(_DIFFERS)
            if terminated:
                break
        steps += 5
