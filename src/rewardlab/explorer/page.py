"""The report of an experiment with the self-modifying learners."""

from collections.abc import Mapping, Sequence
from functools import partial

from rewardlab.explorer import figures
from rewardlab.explorer.lives import EXPERIMENTS
from rewardlab.explorer.results import ExplorerResults, summarise_exploration
from rewardlab.explorer.runs import Exploration
from rewardlab.report.style import pen, save_figure, styled
from rewardlab.report.templating import write_page
from rewardlab.study.storage.store import FIGURES, Store


def write_exploration(results: ExplorerResults, mean: bool = False) -> None:
    experiment = EXPERIMENTS[results.run.experiment]
    offered = experiment.variants + experiment.others
    pens = {variant: pen(offered.index(variant)) for variant in results.curves}
    saved = partial(save_figure, folder=results.folder / FIGURES)
    with styled():
        goals = pens and saved(figures.goals_figure(results, pens, mean), name="goals")
        variants = {
            variant: [
                (caption, saved(figure, name=f"{variant}_{name}"))
                for name, caption, figure in figures.variant_figures(results, variant)
            ]
            for variant in pens
        }
    write_page(
        "rewardlab.explorer",
        "exploration",
        results.report,
        results=results,
        description=experiment.description,
        goals=goals,
        variants=variants,
        fewest_seeds=min(map(len, results.curves.values()), default=0),
        mean=mean,
    )


def conclude_exploration(
    runs: Sequence[Exploration], store: Store, failures: Mapping[str, str], mean: bool = False
) -> ExplorerResults:
    results = summarise_exploration(runs, store, failures)
    write_exploration(results, mean)
    return results
