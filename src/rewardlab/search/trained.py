"""Searches a study's designs that have no model, with its agents among the candidates."""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from rewardlab.analysis.nonstationary import audit_reward
from rewardlab.analysis.results import Audit
from rewardlab.core.errors import InputError, NoModel, Undecided
from rewardlab.core.random_streams import keeping_global_generators
from rewardlab.learn.controllers import load_controller
from rewardlab.search.candidates import taught_the_intent
from rewardlab.search.hunt import Hunt
from rewardlab.search.records import Candidate
from rewardlab.study.results.audits import audit_key, request_for
from rewardlab.study.results.networks import stored_network
from rewardlab.study.results.outcomes import TrainedDesign
from rewardlab.study.spec.plan import Plan
from rewardlab.study.storage.store import Store
from rewardlab.tasks.task import Task

_MOST_STEPS_ON_THE_INTENT = 45_000
_MOST_DESIGNS = 12  # on one task; each one's agent is scored under every other


def searched(
    plan: Plan, trained: Sequence[TrainedDesign], audits: Mapping[Hashable, Audit], store: Store
) -> dict[Hashable, Audit]:
    """Search the designs that have no model, and return their new audits."""
    found = {}
    for name, task in plan.tasks.items():
        designs = [each for each in trained if each.run.task.name == name]
        designs = sorted(designs, key=lambda each: -each.final_intent.value)[:_MOST_DESIGNS]
        open_cases = {
            key: each.run
            for each in designs
            if (key := audit_key(each.run)) in audits and audits[key].lacks_model
        }
        if not open_cases:
            continue
        given = [Candidate(f"your {k}", load_controller(each)) for k, each in plan.policies.items()]
        for each in designs:
            seen = each.run.problem([task]).task
            network = stored_network(store, each.run, each.median_seed, seen)
            given.append(Candidate(f"the median agent of {each.label}", network, seen))
        if any(run.reward != run.intent for run in open_cases.values()):
            # Every design may be exploited alike, and then none of their agents shows it.
            run = designs[0].run
            steps = min(run.steps // 4, _MOST_STEPS_ON_THE_INTENT)
            with suppress(InputError), keeping_global_generators():
                given.append(taught_the_intent(task, run.problem([task]).intent, steps))
        for key, run in open_cases.items():
            request = request_for(plan, run)
            modelled: dict[str, Task | Undecided] = {name: NoModel(audits[key].lacks_model)}
            with suppress(InputError):  # a formula may fail on a step that no run took
                found[key] = audit_reward(
                    replace(request, search=Hunt(given, trains=False), modelled=modelled)
                )
        task.close()
    return found
