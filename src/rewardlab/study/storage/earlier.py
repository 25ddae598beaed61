"""Keeps results folders open that were begun when the learner had other defaults."""

from dataclasses import replace

from rewardlab.study.spec.plan import Plan
from rewardlab.study.spec.runs import Run
from rewardlab.study.storage.store import Store

# Of releases 0.1 and 0.2, where they differ.
_DEFAULTS = {
    "network": "dissertation",
    "learning_rate": 1e-3,
    "num_envs": 32,
    "num_minibatches": 16,
    "ent_coef": 0.01,
    "level_pool": 65_536,
}


def as_begun(plan: Plan, store: Store) -> Plan:
    """The study under the earlier defaults, if those are what the folder's runs fit."""
    if not store.strangers(plan.runs):
        return plan
    earlier = replace(plan, runs=list(map(_with_earlier_defaults, plan.runs)), is_earlier=True)
    return plan if store.strangers(earlier.runs) else earlier


def _with_earlier_defaults(run: Run) -> Run:
    left_open = {k: v for k, v in _DEFAULTS.items() if k not in run.learner.model_fields_set}
    return run.model_copy(update={"learner": run.learner.model_copy(update=left_open)})
