"""Exact arithmetic modulo a prime, which tells a true tie from one that rounding made.

Equal fractions have equal residues, and unequal ones have them once in 2.7 billion times. Unlike
fractions, residues do not grow with the length of an episode.
"""

import heapq
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from rewardlab.core.errors import Undecided
from rewardlab.rewards.weights import nearest_fraction

# Its square fits in 63 bits. (PRIME - 1) / 2 is prime too, so powers of gamma do not soon repeat.
PRIME = 2_718_281_843
_MOST_ELIMINATIONS = 3_000_000


class Residue:
    """A number modulo PRIME. In a NumPy array of objects, it lets code for floats run exactly."""

    __slots__ = ("value",)

    def __init__(self, value: int) -> None:
        self.value = value % PRIME

    def __int__(self) -> int:
        return self.value

    def __add__(self, other: "Residue | int") -> "Residue":
        return Residue(self.value + int(other))

    def __sub__(self, other: "Residue | int") -> "Residue":
        return Residue(self.value - int(other))

    def __mul__(self, other: "Residue | int") -> "Residue":
        return Residue(self.value * int(other))

    def __truediv__(self, other: "Residue | int") -> "Residue":
        return Residue(self.value * inverse(int(other)))

    __radd__ = __add__
    __rmul__ = __mul__


def inverse(value: int) -> int:
    if value % PRIME == 0:
        raise Undecided(
            "a tie between policies could not be checked exactly; change a weight a little to "
            "break the tie"
        )
    return pow(value, -1, PRIME)


def residue(fraction: Fraction) -> int:
    return fraction.numerator * inverse(fraction.denominator) % PRIME


def mapped(function: Callable[..., int], values: np.ndarray) -> np.ndarray:
    """Apply `function` to each entry, calling it once for each distinct value."""
    distinct, which = np.unique(values, return_inverse=True)
    return np.array([function(value) for value in distinct.tolist()], np.int64)[which]


def residues(values: np.ndarray) -> np.ndarray:
    return mapped(lambda value: residue(nearest_fraction(value)), values)


def as_objects(integers: np.ndarray) -> np.ndarray:
    return np.frompyfunc(Residue, 1, 1)(integers.astype(np.int64).astype(object))


def exact_solver(
    size: int, rows: np.ndarray, columns: np.ndarray, weights: np.ndarray
) -> Callable[[np.ndarray], np.ndarray]:
    """Solves x = b + W x by elimination. Taking the far states first keeps W sparse."""
    links: list[dict[int, int]] = [{} for _ in range(size)]
    for row, column, weight in zip(rows.tolist(), columns.tolist(), weights, strict=True):
        links[row][column] = (links[row].get(column, 0) + int(weight)) % PRIME
    substituted: list[list[tuple[int, int]]] = [[] for _ in range(size)]
    scale, work = [1] * size, 0
    for state in reversed(range(size)):
        link = links[state]
        further = [-other for other in link if other > state]
        heapq.heapify(further)
        while further:
            other = -heapq.heappop(further)
            factor = link.pop(other)
            substituted[state].append((other, factor))
            work += 1 + len(links[other])
            for column, weight in links[other].items():
                if column > state and column not in link:
                    heapq.heappush(further, -column)
                link[column] = (link.get(column, 0) + factor * weight) % PRIME
        if work > _MOST_ELIMINATIONS:
            raise Undecided(
                "a tie between policies involves too many states to check exactly; change a "
                "weight a little to break the tie"
            )
        if state in link:
            scale[state] = inverse(1 - link.pop(state))
            links[state] = {
                column: weight * scale[state] % PRIME for column, weight in link.items()
            }

    def solve(known: np.ndarray) -> np.ndarray:
        x = [int(value) for value in known]
        for state in reversed(range(size)):
            total = x[state] + sum(factor * x[other] for other, factor in substituted[state])
            x[state] = total * scale[state] % PRIME
        for state in range(size):
            x[state] = (x[state] + sum(w * x[other] for other, w in links[state].items())) % PRIME
        return as_objects(np.array(x))

    return solve
