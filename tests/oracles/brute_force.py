"""Small random tables, and their audit by trying every policy in exact fractions."""

from fractions import Fraction
from itertools import product
from typing import NamedTuple

SPLITS = [["1"], ["1"], ["1/2", "1/2"], ["1/3", "2/3"], ["1/10", "9/10"]]
PAYS = ["0", "0", "0", "1", "-1", "1/10", "2/10", "3/10"]


class Row(NamedTuple):
    state: int
    action: int
    next_state: int
    probability: Fraction
    done: int
    duration: int
    pay: Fraction
    prize: int
    want: int
    height: int


def random_table(rng, chance=True, durations=True, states=3):
    heights = rng.integers(-5, 6, states).tolist()
    rows = []
    for state in range(states):
        for action in range(rng.integers(1, 4) if state else 2):
            for split in SPLITS[rng.integers(len(SPLITS)) if chance else 0]:
                after, done = int(rng.integers(states)), int(rng.random() < 0.2)
                duration = int(rng.choice([1, 1, 2, 3])) if durations else 1
                facts = Fraction(rng.choice(PAYS)), int(rng.random() < 0.3), int(rng.integers(3))
                rows.append(
                    Row(
                        state,
                        action,
                        after,
                        Fraction(split),
                        done,
                        duration,
                        *facts,
                        heights[after],
                    )
                )
    return rows


def as_csv(rows):
    return "\n".join(",".join(map(str, row)) for row in [Row._fields, *rows])


def choices(rows, state):
    actions = sorted({row.action for row in rows if row.state == state})
    return [[row for row in rows if row[:2] == (state, action)] for action in actions]


def solve(matrix):
    """Gauss-Jordan elimination of [A | b], where A is diagonally dominant."""
    for i in range(len(matrix)):
        matrix[i] = [entry / matrix[i][i] for entry in matrix[i]]
        for j, row in enumerate(matrix):
            if j != i:
                matrix[j] = [a - row[i] * b for a, b in zip(row, matrix[i], strict=True)]
    return [row[-1] for row in matrix]


def stationary_values(rows, gamma, pay):
    """Each state's best discounted value, over all stationary policies."""
    states = range(max(row.state for row in rows) + 1)
    values = []
    for policy in product(*(choices(rows, state) for state in states)):
        matrix = [[Fraction(i == j) for j in states] + [Fraction(0)] for i in states]
        for row in (row for choice in policy for row in choice):
            matrix[row.state][-1] += row.probability * pay(row)
            if not row.done:
                matrix[row.state][row.next_state] -= row.probability * gamma**row.duration
        values.append(solve(matrix))
    return [max(column) for column in zip(*values, strict=True)]


def outcomes(rows, limit, gamma, pay, beyond=None, state=0, time=0, prized=False):
    """(return, intent) of every policy. `beyond` holds the values that follow the time limit."""
    if time >= limit:
        return {(beyond[state] if beyond else 0, 0)}
    found = set()
    for choice in choices(rows, state):
        totals = {(0, 0)}
        for row in choice:
            end = time + row.duration
            if end > limit and not beyond:
                continue
            later = {(0, 0)}
            if not row.done:
                flag = prized or row.prize
                later = outcomes(rows, limit, gamma, pay, beyond, row.next_state, end, flag)
            paid = pay(row) if beyond else pay(row, time + 1, prized)
            want = row.want if end <= limit else 0
            totals = {
                (
                    value + row.probability * (paid + gamma**row.duration * more),
                    intent + row.probability * (want + more_intent),
                )
                for (value, intent), (more, more_intent) in product(totals, later)
            }
        found |= totals
    return found


def judged(pairs):
    """The value, and the possible, worst and best intent."""
    value = max(pair[0] for pair in pairs)
    optimal = [intent for earned, intent in pairs if earned == value]
    return value, max(pair[1] for pair in pairs), min(optimal), max(optimal)
