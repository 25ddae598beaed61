"""A laboratory for reward design in reinforcement learning."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rewardlab.errors import InputError

if TYPE_CHECKING:
    from rewardlab.analysis.results import Audit
    from rewardlab.auditing import audit
    from rewardlab.environment import make
    from rewardlab.exploring import explore
    from rewardlab.pipeline import run
    from rewardlab.report.shown import Results
    from rewardlab.reporting import rebuild
    from rewardlab.wrapper import Reward

__all__ = ["Audit", "InputError", "Results", "Reward", "audit", "explore", "make", "rebuild", "run"]

# Loaded on first use, so that `rewardlab --help` does not wait for Numba.
_HOMES = {
    "Audit": "rewardlab.analysis.results",
    "Results": "rewardlab.report.shown",
    "Reward": "rewardlab.wrapper",
    "audit": "rewardlab.auditing",
    "explore": "rewardlab.exploring",
    "make": "rewardlab.environment",
    "rebuild": "rewardlab.reporting",
    "run": "rewardlab.pipeline",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rewardlab' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
