"""Reads the scores of a study's stored runs, and joins their tables into the study's."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from rewardlab.core.files import replacing
from rewardlab.learn.episodes import Score
from rewardlab.study.results.trained_design import TrainedDesign, TrainingStats
from rewardlab.study.spec.runs import Run, conditions
from rewardlab.study.storage.store import Store, damaged
from rewardlab.study.storage.tables import (
    CURVES,
    EVALUATIONS,
    TERMS,
    TermReturns,
    read_scores,
    read_term_returns,
    write_scores,
    write_term_returns,
)

_ByStep = dict[int, Score]  # by step


class Scores(NamedTuple):
    designs: list[TrainedDesign]
    unfinished: dict[str, str]  # the cause, by the run's label


def stored_scores(runs: Sequence[Run], store: Store, failures: Mapping[str, str]) -> Scores:
    """Read the runs that have finished. `failures` say why others have not, by run folder."""
    finished, unfinished = store.sort_out(runs, failures)
    swept = list(dict.fromkeys(key for run in runs for key in run.swept))
    metrics = list(dict.fromkeys(name for run in runs for name in run.measures))
    for run in finished:
        store.check_whole(run)
    evaluated = {
        run.folder: read_scores(store.path(run, EVALUATIONS), run.measures) for run in finished
    }
    term_returns = {run.folder: read_term_returns(store.path(run, TERMS)) for run in finished}
    training_stats: dict[str, TrainingStats] = {}

    def curves() -> Iterator[tuple[Run, _ByStep]]:
        """Yield one run's curve at a time, since they are long and not needed again."""
        for run in finished:
            curve = read_scores(store.path(run, CURVES), run.measures)
            _check_complete(run, store, curve, evaluated[run.folder], term_returns[run.folder])
            training_stats[run.folder] = TrainingStats.of(list(curve.values()))
            yield run, curve

    with replacing(store.folder / CURVES) as file:
        write_scores(file, swept, metrics, curves())
    with replacing(store.folder / EVALUATIONS) as file:
        write_scores(file, swept, metrics, zip(finished, evaluated.values(), strict=True))
    with replacing(store.folder / TERMS) as file:
        write_term_returns(file, swept, zip(finished, term_returns.values(), strict=True))
    designs = [
        TrainedDesign(
            run=seeds[0],
            evaluations={run.seed: evaluated[run.folder] for run in seeds},
            term_returns={run.seed: term_returns[run.folder] for run in seeds},
            training_stats={run.seed: training_stats[run.folder] for run in seeds},
            stage_starts={r.seed: store.facts(r)["stage_starts"] for r in seeds if r.curriculum},
        )
        for seeds in conditions(finished)
    ]
    return Scores(designs, unfinished)


def _check_complete(
    run: Run, store: Store, curve: _ByStep, evaluations: _ByStep, term_returns: TermReturns
) -> None:
    """Runs stored before 0.5 have no hashes, but their tables must still reach the last step."""
    updates = list(range(run.learner.rollout_size, run.steps + 1, run.learner.rollout_size))
    last_episodes = max((step for step, each in curve.items() if each.episodes), default=0)
    is_whole = {
        CURVES: list(curve) == updates,
        EVALUATIONS: run.steps in evaluations
        and all(each.return_ is not None for each in evaluations.values()),
        TERMS: not last_episodes
        or (
            max(term_returns, default=0) >= last_episodes
            and len({*map(len, term_returns.values())}) == 1
        ),
    }
    for name, holds in is_whole.items():
        if not holds:
            raise damaged(store.path(run, name))
