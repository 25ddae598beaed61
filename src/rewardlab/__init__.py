"""A laboratory for reward design in reinforcement learning."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rewardlab.core.errors import InputError

if TYPE_CHECKING:
    from rewardlab.analysis.results import Audit
    from rewardlab.api.audit import audit
    from rewardlab.api.design import design
    from rewardlab.api.evaluate import evaluate
    from rewardlab.api.explore import explore
    from rewardlab.api.load import load
    from rewardlab.api.make import make
    from rewardlab.api.rebuild import rebuild
    from rewardlab.api.reward import Reward
    from rewardlab.api.run import run
    from rewardlab.report.display import Results

__all__ = [
    "Audit",
    "InputError",
    "Results",
    "Reward",
    "audit",
    "design",
    "evaluate",
    "explore",
    "load",
    "make",
    "rebuild",
    "run",
]

# Loaded on first use, so that `rewardlab --help` does not wait for Numba.
_HOMES = {
    "Audit": "rewardlab.analysis.results",
    "Results": "rewardlab.report.display",
    "Reward": "rewardlab.api.reward",
    "audit": "rewardlab.api.audit",
    "design": "rewardlab.api.design",
    "evaluate": "rewardlab.api.evaluate",
    "explore": "rewardlab.api.explore",
    "load": "rewardlab.api.load",
    "make": "rewardlab.api.make",
    "rebuild": "rewardlab.api.rebuild",
    "run": "rewardlab.api.run",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rewardlab' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
