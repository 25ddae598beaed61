"""The options of `rewardlab evaluate`, and its table."""

import json
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from rewardlab.cli import options as shared
from rewardlab.cli.streams import prints_aside
from rewardlab.core.errors import printable


def evaluate(
    task: Annotated[
        str | None,
        typer.Argument(
            help="A task, or a study file to score the policy under each of its designs."
        ),
    ] = None,
    env_id: shared.EnvId = None,
    agent_name: shared.AgentName = None,
    checkpoint: shared.Checkpoint = None,
    policy: Annotated[
        str | None,
        shared.option(help="Your own function from observation to action.", metavar="FILE.py:NAME"),
    ] = None,
    random: shared.Random = False,
    num_episodes: Annotated[
        int,
        typer.Option(
            min=1,
            max=1_000_000,
            help="Episodes to play. An agent plays this many sampled, and as many greedy.",
        ),
    ] = 200,
    seed: Annotated[int, typer.Option(min=0, help="The seed of the levels and the actions.")] = 1,
    reward: shared.Reward = None,
    intent: shared.Intent = None,
    parameters: shared.Parameters = None,
    facts: shared.Facts = None,
    machines: shared.Machines = None,
    options: shared.TaskOptions = None,
    fully_obs: shared.FullyObs = None,
    max_steps: shared.MaxSteps = None,
    run_code: shared.RunCode = False,
    as_json: shared.AsJson = False,
) -> None:
    """Score an agent or your own policy on unseen episodes, term by term."""
    of_the_task = shared.task_options(options, max_steps, facts, machines)
    from rewardlab.api import evaluate as api
    from rewardlab.study.results.statistics import CONFIDENCE

    with prints_aside():
        result = api.evaluate(
            task,
            policy,
            reward=reward,
            intent=intent,
            parameters=shared.typed_pairs("--set", parameters),
            num_episodes=num_episodes,
            seed=seed,
            checkpoint=checkpoint,
            agent_name=agent_name,
            random=random,
            run_code=run_code,
            env_id=env_id,
            **{"fully_obs": fully_obs} | of_the_task,
        )
    if as_json:
        print(json.dumps(result))
        return
    print(printable(f"{result['agent']} on {result['task']}, which runs on {result['path']}"))
    reward_is = "Intent" if "designs" in result else f"Reward {result['reward_formula']}; intent"
    print(printable(f"{reward_is} {result['intent_formula']}"))
    print(f"Means of {num_episodes:,} episodes, with {CONFIDENCE:.0%} intervals\n")
    rows = list(_rows(result, "your policy" if policy else "sampled"))
    width = max(len(label) for label, *_ in rows) + 2
    for label, *cells in rows:
        print(printable(f"{label:{width}}" + "".join(f"{cell:32}" for cell in cells).rstrip()))


def _rows(result: dict[str, Any], heading: str) -> Iterator[list[str]]:
    columns = {heading: result} | ({"greedy": result["greedy"]} if "greedy" in result else {})
    yield ["", *columns]
    for name in ("intent", "success", "length"):
        if name in result:
            yield [name, *(_cell(each, name) for each in columns.values())]
    for name in result.get("metrics", ()):
        yield [name, *(_estimate(**each["metrics"][name]) for each in columns.values())]
    designs = result.get("designs", {})
    returns = {f"return under {label}": [means] for label, means in designs.items()}
    for label, paid in (returns or {"return": list(columns.values())}).items():
        yield [label, *(_cell(each, "return") for each in paid)]
        for term in paid[0]["terms"] if designs or len(paid[0]["terms"]) > 1 else ():
            yield [f"  {term}", *(f"{each['terms'][term]:.4g}" for each in paid)]


def _cell(means: dict[str, Any], name: str) -> str:
    return _estimate(means[name], means["intervals"][name])


def _estimate(mean: float, interval: list[float] | None) -> str:
    return f"{mean:.4g}" + (" ({:.4g} to {:.4g})".format(*interval) if interval else "")
