"""Writes the summary and the report of a study's finished runs."""

from collections.abc import Hashable, Mapping, Sequence

from rewardlab.analysis.results import Audit
from rewardlab.report.display import Results
from rewardlab.report.evidence import gather_evidence
from rewardlab.report.page import write_report
from rewardlab.report.plugins import BehaviourPlugin
from rewardlab.study.results.summary import gather
from rewardlab.study.spec.plan import Plan
from rewardlab.study.storage.evidence import Evidence
from rewardlab.study.storage.store import SUMMARY, Store, write_json


def conclude(
    plan: Plan,
    store: Store,
    known: Mapping[str, Evidence],
    audits: Mapping[Hashable, Audit],
    failures: Mapping[str, str],
    paths: dict[str, str],
    plugins: Sequence[BehaviourPlugin],
    mean: bool = False,
) -> Results:
    finished, unfinished = store.sort_out(plan.runs, failures)
    swept = list(dict.fromkeys(key for run in plan.runs for key in run.swept))
    outcomes = gather_evidence(
        gather(finished, swept, store), known, audits, plan.tasks, store, plugins
    )
    results = Results(plan.name, plan.description, store.folder, outcomes, unfinished, paths)
    write_json(store.folder / SUMMARY, results.to_json())
    write_report(results, plugins, mean)
    return results
