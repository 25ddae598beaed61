"""How a vector environment resets its copies, and the refusal of what cannot be followed."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

from rewardlab.core.errors import InputError
from rewardlab.tasks.gym.reports import info_of_copy

UNDECLARED = (
    "the vector environment does not say how it resets its copies, and it does not spend the next "
    "step on that, as is Gymnasium's default; set its metadata['autoreset_mode'], and under "
    "SAME_STEP put the last observation in info['final_obs']"
)
_FINAL_OBSERVATION = ("final_obs", "final_observation")  # the second is from before Gymnasium 1.0


def declared_mode(vector: Any) -> AutoresetMode | None:
    mode = (vector.unwrapped.metadata | vector.metadata).get("autoreset_mode")
    try:
        return None if mode is None else AutoresetMode(mode)
    except ValueError:
        raise InputError(
            f"metadata['autoreset_mode'] is {mode!r:.40}; use a gymnasium.vector.AutoresetMode"
        ) from None


def shows_same_step(info: Mapping[str, Any]) -> bool:
    return any(key in info for key in (*_FINAL_OBSERVATION, "final_info"))


def final_observation(info: Mapping[str, Any], copy: int) -> Any:
    for key in _FINAL_OBSERVATION:
        if key in info:
            last = info[key]
            return info_of_copy(last, copy) if isinstance(last, Mapping) else last[copy]
    raise InputError(
        "under the autoreset_mode SAME_STEP, the vector environment must put each episode's last "
        "observation in info['final_obs']"
    )


def reset_vector(vector: Any, **arguments: Any) -> tuple[Any, Any]:
    with warnings.catch_warnings():  # EnvPool's, which `Task.caution` says once
        warnings.filterwarnings("ignore", ".*seeds are fixed")
        observations, info = vector.reset(**arguments)
    if not isinstance(info, Mapping):
        raise InputError(
            "the vector environment's info is not a dict; leave out the wrapper that converts it, "
            "or put it outside Reward"
        )
    return observations, info


def check_resets_cleanly(vector: Any) -> None:
    base = vector.unwrapped
    is_unshared = isinstance(base, AsyncVectorEnv) and not base.shared_memory
    if is_unshared and declared_mode(vector) is AutoresetMode.NEXT_STEP:
        raise InputError(
            "with shared_memory=False, Gymnasium's AsyncVectorEnv resets a finished copy a second "
            "time after a call of reset; give it autoreset_mode='SameStep' or shared memory"
        )


class _Reached(Exception):
    """Stops a trial reset before it gets to the copies. It holds the reset's options."""


def check_resets_one_copy(vector: Any) -> None:
    """Refuse a vector environment that cannot reset one copy alone. No copy is touched."""
    base, need = vector.unwrapped, "your own success or failure must reset one copy at a time"
    if not isinstance(base, SyncVectorEnv | AsyncVectorEnv):
        raise InputError(
            f"{need}, which this vector environment cannot do; build it with "
            "vectorization_mode='sync'"
        )
    check_resets_cleanly(vector)

    def stop(*, seed: Any = None, options: Any = None) -> None:
        raise _Reached(options or {})

    fault, earlier = "drops the option reset_mask", vars(base).get("reset")
    vars(base)["reset"] = stop
    try:
        vector.reset(options={"reset_mask": np.arange(vector.num_envs) == 0})
    except _Reached as reached:
        if "reset_mask" in reached.args[0] or vector.num_envs == 1:
            return
    except Exception as error:  # whatever a wrapper raises
        fault = f"refuses that ({type(error).__name__}: {error})"
    finally:
        del vars(base)["reset"]
        vars(base).update({"reset": earlier} if earlier else {})
    raise InputError(
        f"{need}, and a wrapper of this vector environment {fault}; put Reward inside that wrapper"
    )
