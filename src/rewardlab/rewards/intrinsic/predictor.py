"""A small network that learned bonuses fit to a target, in NumPy."""

from typing import NamedTuple

import numpy as np

from rewardlab.core.saved_state import saveable

_HIDDEN = 128
_RATE, _BETAS, _EPSILON = 5e-3, (0.9, 0.999), 1e-8


@saveable
class Layers(NamedTuple):
    hidden: np.ndarray
    hidden_bias: np.ndarray
    last: np.ndarray
    last_bias: np.ndarray

    def features(self, inputs: np.ndarray) -> np.ndarray:
        sums = inputs @ self.hidden
        sums += self.hidden_bias
        return np.maximum(sums, 0, out=sums)

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return self.features(inputs) @ self.last + self.last_bias

    def errors(self, inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return each row's mean squared error."""
        misses = self(inputs) - targets
        return np.einsum("ij,ij->i", misses, misses) / targets.shape[1]

    def gradient(self, inputs: np.ndarray, targets: np.ndarray) -> "Layers":
        """Return the gradient of the mean squared error."""
        features = self.features(inputs)
        misses = (features @ self.last + self.last_bias - targets) * (2 / targets.size)
        back = misses @ self.last.T * (features > 0)
        return Layers(inputs.T @ back, back.sum(axis=0), features.T @ misses, misses.sum(axis=0))


def random_layers(inputs: int, outputs: int, rng: np.random.Generator) -> Layers:
    """Draw weights under which inputs of about unit size give outputs of about unit size."""
    hidden = rng.standard_normal((inputs, _HIDDEN), np.float32) * (2 / inputs) ** 0.5
    last = rng.standard_normal((_HIDDEN, outputs), np.float32) * _HIDDEN**-0.5
    return Layers(hidden, np.zeros_like(hidden[0]), last, np.zeros_like(last[0]))


@saveable
class Predictor(NamedTuple):
    layers: Layers
    means: Layers  # Adam's moments
    squares: Layers
    steps: np.ndarray

    def learn(self, inputs: np.ndarray, targets: np.ndarray) -> None:
        """Take one step of Adam, in place.

        PPO's compiled Adam rounds differently, so using it would change every stored run's bonuses.
        """
        self.steps[...] += 1
        first, second = (1 - beta ** int(self.steps) for beta in _BETAS)
        grads = self.layers.gradient(inputs, targets)
        for weights, mean, square, grad in zip(*self[:3], grads, strict=True):
            mean += (1 - _BETAS[0]) * (grad - mean)
            square += (1 - _BETAS[1]) * (grad * grad - square)
            weights -= _RATE / first * mean / (np.sqrt(square / second) + _EPSILON)


def new_predictor(inputs: int, outputs: int, rng: np.random.Generator) -> Predictor:
    """Build a predictor whose first outputs are 0."""
    layers = random_layers(inputs, outputs, rng)
    layers.last.fill(0)
    means, squares = (Layers(*map(np.zeros_like, layers)) for _ in range(2))
    return Predictor(layers, means, squares, np.zeros((), np.int64))
