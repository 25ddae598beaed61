"""Writes the summary and the report of a study's finished runs."""

from collections.abc import Hashable, Mapping, Sequence

from rewardlab.analysis.results import Audit
from rewardlab.report.display import Results
from rewardlab.report.evidence import gather_evidence
from rewardlab.report.page import write_report
from rewardlab.report.plugins import BehaviourPlugin
from rewardlab.search.designing.result import Design
from rewardlab.study.results.scores import Scores
from rewardlab.study.spec.plan import Plan
from rewardlab.study.storage.evidence import Evidence, References
from rewardlab.study.storage.store import SUMMARY, Store, write_json


def conclude(
    plan: Plan,
    store: Store,
    known: Mapping[str, Evidence],
    audits: Mapping[Hashable, Audit],
    scores: Scores,
    paths: dict[str, str],
    plugins: Sequence[BehaviourPlugin],
    references: Mapping[str, References],
    mean: bool = False,
    design: Design | None = None,
) -> Results:
    outcomes = gather_evidence(
        scores.designs, known, audits, plan.tasks, store, plugins, references
    )
    results = Results(
        plan.name, plan.description, store.folder, outcomes, scores.unfinished, paths, plan.baseline
    )
    write_json(store.folder / SUMMARY, results.to_json())
    write_report(results, plugins, mean, design)
    return results
