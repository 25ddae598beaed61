"""Bonuses from a network that learns beside the agent, from what the agent observes.

Each batch is paid before the network learns from it, so memorising noise earns nothing.
"""

from typing import Literal, NamedTuple

import numpy as np

from rewardlab.core.saved_state import saveable
from rewardlab.rewards.context import RewardContext
from rewardlab.rewards.intrinsic.predictor import Layers, Predictor, new_predictor, random_layers
from rewardlab.rewards.intrinsic.projection import WIDTH, RandomProjection, new_projection
from rewardlab.rewards.stateful import Arguments, StatefulOperator
from rewardlab.tasks.facts import Batch, Observed

_PREDICTED = 16  # numbers; with more, a small network takes too long to learn a familiar place
_LESSON = 128  # samples in a step of learning
_SAMPLES_PER_LESSON = 256
_CATCHING_UP = 0.1  # the share of the way by which the older model follows, at each batch


@saveable
class BonusModel(NamedTuple):
    seed: np.ndarray  # of the next batch's random numbers
    projection: RandomProjection | None = (
        None  # these are made when the first batch shows what they need
    )
    predictor: Predictor | None = None
    other: Layers | None = None  # the target to distil, or the older model


class LearnedBonus(StatefulOperator):
    """`rnd` is random network distillation (Burda et al., 2019). `error` is a forward model's,
    and `progress` how much less that is than the error of its slowly following copy (Kim et al.,
    2020). Errors are mean squares, of about 1 before anything is learnt.
    """

    def __init__(self, kind: Literal["rnd", "error", "progress"]) -> None:
        self._kind = kind

    def initial(self, num_envs: int, rng: np.random.Generator) -> BonusModel:
        return BonusModel(np.array(rng.integers(2**63)))

    def abandoned(self, state: BonusModel) -> BonusModel:
        return state

    def __call__(
        self, arguments: Arguments, batch: Batch, context: RewardContext, state: BonusModel
    ) -> tuple[np.ndarray, BonusModel]:
        observed, counted, paid = batch.observed, batch.shows_more, np.zeros(batch.duration.shape)
        assert observed
        if not counted.any():
            return paid, state
        rng = np.random.default_rng(int(state.seed))
        projection = state.projection or new_projection(observed, rng)
        if self._kind == "rnd":
            other = state.other or random_layers(WIDTH, _PREDICTED, rng)
            first, rows = _distinct(observed.reached[counted])
            inputs = projection(observed, observed.reached[counted][first])
            targets = other(inputs)
        else:
            inputs, targets, rows = _transitions(projection, observed, counted)
        predictor = state.predictor or new_predictor(inputs.shape[1], _PREDICTED, rng)
        values = predictor.layers.errors(inputs, targets)
        if self._kind != "rnd":
            other = state.other or Layers(*map(np.copy, predictor.layers))
        if self._kind == "progress":
            values = other.errors(inputs, targets) - values
            for older, newer in zip(other, predictor.layers, strict=True):
                older += _CATCHING_UP * (newer - older)
        paid[counted] = values[rows]
        for lesson in rng.choice(rows, (-(-len(rows) // _SAMPLES_PER_LESSON), _LESSON)):
            predictor.learn(inputs[lesson], targets[lesson])
        return paid, BonusModel(np.array(rng.integers(2**63)), projection, predictor, other)


def _distinct(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return where each distinct key first stands, in that order, and which of them each key is.

    An observation's index depends on which levels happen to be built, so it must order nothing.
    """
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    order = np.argsort(first)
    return first[order], np.argsort(order)[which]


def _transitions(
    projection: RandomProjection, observed: Observed, counted: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the forward model's distinct inputs, the changes to predict, and each step's row."""
    seen, reached, actions = (each[counted] for each in observed[1:4])
    first = rows = np.arange(len(seen))
    if actions.ndim == 1:
        pairs = seen.astype(np.int64) * len(observed.observations) + reached
        first, rows = _distinct(pairs * observed.num_actions + actions)
        # As large as the observation's part, or the network would take long to heed it.
        actions = np.eye(observed.num_actions, dtype=np.float32)[actions[first]] * WIDTH**0.5
    both = np.append(seen[first], reached[first])
    needed, which = _distinct(both)
    before, after = np.split(projection(observed, both[needed])[which], 2)
    return np.hstack([before, actions]), (after - before)[:, :_PREDICTED], rows
