"""Searches a study's designs that have no model, with its agents among the candidates."""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from rewardlab.analysis.nonstationary import audit_reward
from rewardlab.analysis.results import Audit
from rewardlab.core.errors import InputError, NoModel, Undecided
from rewardlab.core.generators import keeping_global_generators
from rewardlab.learn.controllers import load_controller
from rewardlab.search.candidates import plain_candidates, taught_the_intent
from rewardlab.search.hunt import Hunt
from rewardlab.search.records import Candidate
from rewardlab.study.results.audits import audit_key, request_for
from rewardlab.study.results.networks import stored_network
from rewardlab.study.results.trained_design import TrainedDesign
from rewardlab.study.spec.plan import Plan
from rewardlab.study.storage.store import Store
from rewardlab.tasks.task import Task

_MOST_STEPS_ON_THE_INTENT = 45_000
_MOST_SHARED = 12  # designs on one task, whose agents are scored under every other


def searched(
    plan: Plan, trained: Sequence[TrainedDesign], audits: Mapping[Hashable, Audit], store: Store
) -> dict[Hashable, Audit]:
    """Search the designs that have no model, and return their new audits."""
    new_audits = {}
    for name, task in plan.tasks.items():
        designs = [design for design in trained if design.run.task.name == name]
        designs.sort(key=lambda design: -design.final_intent.value)
        open_cases: dict[Hashable, list[TrainedDesign]] = {}
        for design in designs:
            if (key := audit_key(design.run)) in audits and audits[key].lacks_model:
                open_cases.setdefault(key, []).append(design)
        if not open_cases:
            continue
        best = {design.label: _agent_of(design, task, store) for design in designs[:_MOST_SHARED]}
        shared = [
            Candidate(f"your {k}", load_controller(code)) for k, code in plan.policies.items()
        ]
        shared += best.values()
        if any(design.run.reward != design.run.intent for design, *_ in open_cases.values()):
            # Every design may be exploited alike, and then none of their agents shows it.
            run = designs[0].run
            steps = min(run.steps // 4, _MOST_STEPS_ON_THE_INTENT)
            with suppress(InputError), keeping_global_generators():
                shared.append(taught_the_intent(task, run.problem([task]).intent, steps))
        plain = list(plain_candidates(task))
        for key, alike in open_cases.items():
            own = [_agent_of(design, task, store) for design in alike if design.label not in best]
            search = Hunt([*shared, *own], max(design.run.steps for design in alike), plain)
            modelled: dict[str, Task | Undecided] = {name: NoModel(audits[key].lacks_model)}
            with suppress(InputError):  # a formula may fail on a step that no run took
                new_audits[key] = audit_reward(
                    replace(request_for(plan, alike[0].run), search=search, modelled=modelled)
                )
        task.close()
    return new_audits


def _agent_of(design: TrainedDesign, task: Task, store: Store) -> Candidate:
    seen = design.run.problem([task]).task
    network = stored_network(store, design.run, design.median_seed, seen)
    return Candidate(f"the median agent of {design.label}", network, seen)
