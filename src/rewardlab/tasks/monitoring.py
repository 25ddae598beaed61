"""Runs a monitor beside a compiled simulator, by asking it once about each distinct kind of step.

A kind is the monitor's state, with those fields of the step's two records that the monitor reads.
An environment waits when it meets a new one, as it does at a new observation.
"""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from rewardlab.core.interning import InternTable, clear, intern, new_intern_table
from rewardlab.core.kernels import inlined
from rewardlab.tasks.facts import Batch
from rewardlab.tasks.layout import whole_words
from rewardlab.tasks.monitor import Monitor

_CAPACITY = 2**15  # kinds; it must be well over the number of environments


class KnownSteps(NamedTuple):
    """A monitor's answers so far. They depend on no policy, so they outlast a rollout."""

    kinds: InternTable
    answered: np.ndarray  # [1]
    next_states: np.ndarray  # [kind, word], with no columns if there is no monitor
    flags: np.ndarray
    key: np.ndarray  # room for one kind
    key_fields: np.ndarray  # the same memory, past the state, as a record's integers
    fields: np.ndarray  # [field read, 2]: whether it is from after the step, and its number
    num_shown: int  # the words of a state that the agent sees


def new_known_steps(
    monitor: Monitor | None, before: Collection[int] = (), after: Collection[int] = ()
) -> KnownSteps:
    fields = [(side, field) for side, own in enumerate((before, after)) for field in sorted(own)]
    capacity, num_words = (_CAPACITY, monitor.num_bytes // 8) if monitor else (0, 0)
    key = np.zeros(num_words + whole_words(4 * len(fields)) // 8, np.uint64)
    return KnownSteps(
        kinds=new_intern_table(capacity, key.nbytes),
        answered=np.zeros(1, np.int64),
        next_states=np.zeros((capacity, num_words), np.uint64),
        flags=np.zeros(capacity, np.uint8),
        key=key,
        key_fields=key[num_words:].view(np.int32),
        fields=np.array(fields, np.int64).reshape(-1, 2),
        num_shown=whole_words(len(monitor.stages)) // 8 if monitor else 0,
    )


def answer_new_kinds(
    known: KnownSteps,
    monitor: Monitor,
    batch_of: Callable[[np.ndarray, np.ndarray], Batch],
    shape: tuple[int, ...],
) -> None:
    """Ask the monitor about the kinds that wait. `shape` is that of the world's records."""
    new = slice(known.answered.item(), known.kinds.used.item())
    if new.stop + shape[0] > _CAPACITY:  # whoever waits will ask again
        clear(known.kinds)
        known.answered[0] = 0
    elif new.stop > new.start:
        keys, num_words = known.kinds.words[new], known.next_states.shape[1]
        records, (side, field) = np.zeros((2, len(keys), 1, shape[1]), np.int32), known.fields.T
        records[side, :, 0, field] = keys.view(np.int32)[:, 2 * num_words :][:, : len(field)].T
        states = keys.view(np.uint8)[:, : 8 * num_words]
        states, known.flags[new] = monitor.advance(batch_of(*records), states)
        known.next_states[new], known.answered[0] = states.view(np.uint64), new.stop


@inlined
def kind_of(known: KnownSteps, state: np.ndarray, before: np.ndarray, after: np.ndarray) -> int:
    for word in range(len(state)):
        known.key[word] = state[word]
    for index in range(len(known.fields)):
        field = known.fields[index, 1]
        known.key_fields[index] = after[field] if known.fields[index, 0] else before[field]
    return intern(known.kinds, known.key)
