"""Words how a study was run, for a paper. It says only what the results folder has recorded."""

import json
import math
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from statistics import median
from typing import Any

from rewardlab.analysis.explain.wording import counted
from rewardlab.study.results.statistics import CONFIDENCE, FEWEST_FOR_INTERVALS, LEVEL, RESAMPLES
from rewardlab.study.storage.listing import ListedRun, Listing
from rewardlab.study.storage.store import (
    CONFIRMATION,
    DESIGN,
    EVALUATIONS,
    STUDY,
    read_json,
    reading,
)

_LIBRARIES = {
    "python": "Python",
    "numba": "Numba",
    "numpy": "NumPy",
    "gymnasium": "Gymnasium",
    "minigrid": "MiniGrid",
    "jax": "JAX",
    "optax": "Optax",
}
# What None means for each of the learner's settings that can have it.
_UNSET = {"level_pool": "fresh", "target_kl": "none"}
# The sizes are written out, as importing the networks would load the compiler.
_NETWORKS = {
    "sparse": "encodes the categories in an observation (a cell's contents, a discrete state) as "
    "one-hot inputs, beside any real numbers. Actor and critic are separate multilayer perceptrons "
    "on those inputs, each with ReLU layers of 64 and 64 units",
    "dissertation": "passes a grid through two blocks of 3x3 convolution (16 and 32 channels), "
    "ReLU and 2x2 max-pooling, embeds a table's state, and takes other inputs as they are. Actor "
    "and critic share those features, and each has ReLU layers of 256 and 64 units",
}


def methods_paragraphs(listing: Listing) -> list[str]:
    runs = listing.finished
    if not runs:
        return ["No run of this study has finished."]
    with reading(listing.store.folder / STUDY):
        if listing.is_exploration:
            parts = [_exploration(runs), _seeds(listing, "variant")]
        else:
            tasks = _grouped(runs, lambda run: run.task).values()
            parts = [_task(own, listing) for own in tasks]
            parts.append(chain(_designs(runs), _search(listing)))
            parts.append(chain(_learner(runs), _networks(runs), _evaluations(listing)))
            parts.append(chain(_seeds(listing, "design"), _statistics(listing)))
        return [" ".join(sentences) for sentences in (*parts, _software(listing))]


def _grouped(
    runs: Iterable[ListedRun], key: Callable[[ListedRun], Any]
) -> dict[Any, list[ListedRun]]:
    groups: dict[Any, list[ListedRun]] = {}
    for run in runs:
        groups.setdefault(key(run), []).append(run)
    return groups


def _joined(words: Iterable[str]) -> str:
    *others, last = words
    return f"{', '.join(others)} and {last}" if others else last


def _value(value: Any) -> str:
    if isinstance(value, str) and value.isprintable():
        return value
    return f"{value:.15g}" if isinstance(value, float) else json.dumps(value, ensure_ascii=False)


def _assignments(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{key} = {_value(value)}" for key, value in values.items())


def _formula(spec: Mapping[str, Any], swept: Container[str] = ()) -> str:
    fixed = {key: value for key, value in spec["parameters"].items() if key not in swept}
    return f"“{spec['formula']}”" + (f" with {_assignments(fixed)}" if fixed else "")


def _which(own: Sequence[ListedRun], runs: Sequence[ListedRun]) -> str:
    """Name some of the runs, by their designs or their tasks if those are enough."""
    for link, key in (("for", "name"), ("on", "task"), ("for", "design")):
        names = {getattr(run, key): None for run in own}
        if len(own) == sum(getattr(run, key) in names for run in runs):
            return f"{link} {_joined(names)}"
    return f"for {_joined(dict.fromkeys(f'{run.design} on {run.task}' for run in own))}"


def _varying(runs: Sequence[ListedRun], words: Callable[[ListedRun], str]) -> str:
    """Word something that may differ between runs, and say which runs have each form."""
    groups = _grouped(runs, words)
    if len(groups) == 1:
        return next(iter(groups))
    return "; ".join(f"{text} {_which(own, runs)}" for text, own in groups.items())


def _task_words(task: Mapping[str, Any]) -> str:
    options = {key: each for key, each in task["options"].items() if each is not None}
    return task["id"] + (f" ({_assignments(options)})" if options else "")


def _task(runs: Sequence[ListedRun], listing: Listing) -> Iterator[str]:
    name, settings = runs[0].task, runs[0].settings
    named = "" if name == settings["task"]["id"] else f" “{name}”"
    yield f"The task{named} was {_task_words(settings['task'])}."
    if path := listing.paths.get(name):
        yield f"It ran on {path.partition(', because')[0]}."
    facts = [run.settings["facts"] for run in runs if run.settings.get("facts")]
    if formulas := {k: v for each in facts for k, v in each["formulas"].items()}:
        values = {k: v for each in facts for k, v in each["parameters"].items()}
        defined = _joined(f"{fact} = “{text}”" for fact, text in formulas.items())
        yield f"We defined {defined}{f', with {_assignments(values)}' if values else ''}."
    if machines := {key: None for each in facts for key in each.get("machines", ())}:
        yield f"Its reward machines were {_joined(machines)}."
    intent = _formula(settings["intent"])
    yield f"Agents were scored on the intent {intent}, summed over an episode without discount."
    if constraints := settings.get("constraints"):
        bounds = _joined(f"“{each['name']}”" for each in constraints)
        yield f"The mean sum over an episode had to satisfy {bounds}."


def _designs(runs: Sequence[ListedRun]) -> Iterator[str]:
    def reward(run: ListedRun) -> str:
        words = _formula(run.settings["reward"], run.settings["swept"])
        if curriculum := run.settings.get("curriculum"):
            stages = _joined(map(_task_words, curriculum["stages"]))
            pace = {key: each for key, each in curriculum["pace"].items() if each is not None}
            words += f", after a curriculum of {stages}, paced by {_assignments(pace)}"
        return words

    for design, own in _grouped(runs, lambda run: run.name).items():
        groups = _grouped(own, reward)
        for text, some in groups.items():
            where = f" on {_joined({run.task: None for run in some})}" if len(groups) > 1 else ""
            yield f"The design “{design}” paid {text}{where}."
    sweeps: dict[str, dict[str, None]] = {}
    for key, value in (each for run in runs for each in run.settings["swept"].items()):
        sweeps.setdefault(key, {})[_value(value)] = None
    for key, values in sweeps.items():
        own = [run for run in runs if key in run.settings["swept"]]
        where = f" {_which(own, runs)}" if len(own) < len(runs) else ""
        yield f"We swept {key} over {_joined(values)}{where}."


def _search(listing: Listing) -> Iterator[str]:
    """Say how the reward was chosen, if the study is the confirmation of `rewardlab design`."""
    folder = listing.store.folder.resolve()
    if folder.name != CONFIRMATION or not (folder.parent / DESIGN).is_file():
        return
    answer = read_json(folder.parent / DESIGN)
    if not (tried := {candidate["reward"] for candidate in answer.get("candidates", ())}):
        return
    search = (
        f"a search of {counted(len(tried), 'reward')} (successive halving, with about "
        f"{answer['steps_searched']:,} training steps in all)"
    )
    paid = {run.name: run.settings["reward"]["formula"] for run in listing.finished}
    chosen = [name for name, reward in paid.items() if reward in tried - {answer["baseline"]}]
    if chosen:
        yield f"The reward of “{chosen[0]}” was chosen by {search}."
    elif [*paid.values()] == [answer["baseline"]]:
        yield f"This reward was kept after {search}."
    else:
        return
    yield "The search used other seeds than those reported here."


def _updates(run: ListedRun) -> tuple[int, int]:
    """Return the number of updates, and the steps in each. Training ends on a whole update."""
    learner = run.settings["learner"]
    size = learner["num_envs"] * learner["num_steps"]
    return max(1, learner["total_timesteps"] // size), size


def _steps(run: ListedRun) -> str:
    return f"{math.prod(_updates(run)):,} steps"


def _networks(runs: Sequence[ListedRun]) -> Iterator[str]:
    learners = [run.settings["learner"] for run in runs]
    for name in dict.fromkeys(learner["network"] for learner in learners):
        yield f"The network “{name}” {_NETWORKS[name]}."
    if any(learner.get("memory") for learner in learners):
        yield "With memory, both also read one minimal GRU of 64 units (Feng et al., 2024)."


def _evaluations(listing: Listing) -> Iterator[str]:
    """Give the sizes that evaluations had, as a budget can make them far smaller than planned."""
    runs = listing.finished
    sizes = {
        run.folder: [row["episodes"] for row in listing.rows(run, EVALUATIONS)] for run in runs
    }

    def times(run: ListedRun) -> str:
        count = len(sizes[run.folder]) - 1
        return f"{'once' if count == 1 else f'{count} times'} during it"

    yield (
        "Each agent was evaluated with sampled actions, before training and "
        f"{_varying(runs, times)}."
    )
    tasks = _grouped(runs, lambda run: run.task)
    is_uniform = len({*chain.from_iterable(sizes.values())}) == 1
    for task, task_runs in ({"": runs} if is_uniform else tasks).items():
        last = [sizes[run.folder][-1] for run in task_runs]
        earlier = [size for run in task_runs for size in sizes[run.folder][:-1]]
        where = f" on {task}" if task and len(tasks) > 1 else ""
        if len({*last, *earlier}) == 1:
            yield f"Each evaluation{where} had {_episodes(last)}."
        else:
            yield (
                f"The last evaluation{where} had {_episodes(last)}, and the earlier ones had "
                f"{_episodes(earlier)}."
            )


def _episodes(sizes: Sequence[int]) -> str:
    if min(sizes) == max(sizes):
        return counted(sizes[0], "episode")
    return f"{min(sizes):,} to {max(sizes):,} episodes (median {median(sizes):g})"


def _learner(runs: Sequence[ListedRun]) -> Iterator[str]:
    def setting(run: ListedRun, key: str) -> str:
        value = "swept" if key in run.settings["swept"] else run.settings["learner"].get(key)
        return _UNSET.get(key, "none") if value is None else _value(value)

    runs = [seeds[0] for seeds in _grouped(runs, lambda run: (run.task, run.design)).values()]
    keys = [key for key in runs[0].settings["learner"] if key != "total_timesteps"]
    values = {key: {setting(run, key) for run in runs} for key in keys}
    shared = {key: min(found) for key, found in values.items() if len(found) == 1}
    yield f"Agents were trained with PPO (Schulman et al., 2017) for {_varying(runs, _steps)}."
    yield f"The settings were {_assignments(shared)}."
    for key in (key for key in keys if key not in shared):
        yield f"The setting {key} was {_varying(runs, partial(setting, key=key))}."


def _seed_words(seeds: Sequence[int]) -> str:
    if len(seeds) == 1:
        return f"seed {seeds[0]}"
    is_range = len(seeds) > 2 and list(seeds) == list(range(seeds[0], seeds[0] + len(seeds)))
    named = f"{seeds[0]} to {seeds[-1]}" if is_range else _joined(map(str, seeds))
    return f"{len(seeds)} seeds ({named})"


def _seeds(listing: Listing, kind: str) -> Iterator[str]:
    groups = _grouped(listing.finished, lambda run: (run.task, run.design))
    words = {key: _seed_words(sorted(run.seed for run in own)) for key, own in groups.items()}
    firsts = [own[0] for own in groups.values()]
    who = f"Each {kind}" if len({*words.values()}) == 1 else "We"
    yield f"{who} ran on {_varying(firsts, lambda run: words[run.task, run.design])}."
    if missing := len(listing.unfinished):
        yield f"We left out {missing} of {len(listing.runs)} planned runs, which did not finish."


def _statistics(listing: Listing) -> Iterator[str]:
    groups = _grouped(listing.finished, lambda run: (run.task, run.design))
    if max(map(len, groups.values())) >= FEWEST_FOR_INTERVALS:
        yield (
            f"We report interquartile means over seeds, with {CONFIDENCE:.0%} percentile intervals "
            f"from {RESAMPLES:,} bootstrap resamples (Agarwal et al., 2021)."
        )
    if len({design for _, design in groups}) < 2:
        return
    pairs = "every pair of designs"
    if listing.baseline is not None:
        pairs = f"each design with the baseline, “{listing.baseline}”,"
    yield (
        f"We compared {pairs} on the final intent and on its mean over training, by two-sided "
        f"Mann-Whitney tests with Holm's correction, at a family-wise level of {LEVEL:.0%}."
    )
    by_task = listing.store.last_summary().get("comparisons", {})
    tasks, ends = by_task.values(), [rankings["final_intent"] for rankings in by_task.values()]
    if ends and sum(len(end["scores"]) for end in ends) < len(groups):
        yield "Designs that a constraint disqualified were left out of those tests."
    has_every_pair = (len(end["comparisons"]) == math.comb(len(end["scores"]), 2) for end in ends)
    if listing.baseline is None and not all(has_every_pair):
        yield (
            "Among more than 20 designs, only the pairs with the highest-scoring one were tested, "
            "though the correction counted every pair."
        )
    tests = (test for task in tasks for each in task.values() for test in each["comparisons"])
    if not all(test.get("tested", True) for test in tests):
        yield (
            "As the seeds were few, each pair had only one of the two tests. That was on the mean "
            "over training if the two designs tied at the end, and otherwise on the final intent."
        )


def _exploration(runs: Sequence[ListedRun]) -> Iterator[str]:
    variants, settings = _joined(_grouped(runs, lambda run: run.design)), runs[0].settings
    unit = "cycles" if settings["experiment"].startswith("key-door") else "steps"
    yield f"We ran the explorer's {runs[0].task} for {settings['steps']:,} {unit}."
    if layout := settings.get("layout"):
        yield f"The keys and doors had layout {layout}."
    yield f"The variants were {variants}."


def _software(listing: Listing) -> Iterator[str]:
    def libraries(versions: Mapping[str, str]) -> str:
        others = (f"{_LIBRARIES.get(k, k)} {v}" for k, v in versions.items() if k != "rewardlab")
        return f"rewardlab {versions['rewardlab']} ({', '.join(others)})"

    def tally(texts: Iterable[str]) -> str:
        counts = Counter(texts)
        if len(counts) == 1:
            return next(iter(counts))
        return _joined(f"{text} for {n} run{'' if n == 1 else 's'}" for text, n in counts.items())

    facts = [listing.store.facts(run) for run in listing.finished]
    yield f"The runs used {tally(libraries(each['versions']) for each in facts)}."
    processors = (" and then ".join(each.get("hardware", ["not recorded"])) for each in facts)
    yield f"The processor was {tally(processors)}."
    if on_gpu := sum(each["device"] == "gpu" and "hardware" not in each for each in facts):
        yield f"A GPU computed the updates of {on_gpu} of the runs; its model was not recorded."
