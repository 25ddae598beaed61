"""The options of `rewardlab evaluate`, and its table."""

import json
from typing import Annotated, Any

import typer

from rewardlab.cli import options as shared
from rewardlab.cli.streams import prints_aside
from rewardlab.core.errors import printable

_MEASURES = ("intent", "success", "length", "return")


def evaluate(
    env_id: shared.EnvId = None,
    agent_name: shared.AgentName = None,
    checkpoint: shared.Checkpoint = None,
    random: shared.Random = False,
    num_episodes: Annotated[int, typer.Option(min=1, max=1_000_000, help="Of each kind.")] = 200,
    seed: Annotated[int, typer.Option(min=0, help="Of the levels and the actions.")] = 1,
    reward: shared.Reward = None,
    intent: shared.Intent = None,
    fully_obs: shared.FullyObs = None,
    max_steps: shared.MaxSteps = None,
    run_code: shared.RunCode = False,
    as_json: shared.AsJson = False,
) -> None:
    """Score an agent on unseen levels, with sampled and with greedy actions."""
    from rewardlab.api.agent_loading import AgentOptions
    from rewardlab.api.evaluate import CONFIDENCE, evaluation

    agent_options = AgentOptions(
        env_id=env_id,
        agent_name=agent_name,
        checkpoint=checkpoint,
        random=random,
        fully_obs=fully_obs,
        max_steps=max_steps,
        reward=reward,
        intent=intent,
        run_code=run_code,
    )
    with prints_aside():
        result = evaluation(agent_options, num_episodes, seed)
    if as_json:
        print(json.dumps(result))
        return
    print(printable(f"{result['agent']} on {result['task']}, which runs on {result['path']}"))
    print(printable(f"Reward {result['reward_formula']}; intent {result['intent_formula']}"))
    print(f"Means of {num_episodes:,} episodes, with {CONFIDENCE:.0%} intervals\n")
    columns = {"sampled": result} | ({"greedy": result["greedy"]} if "greedy" in result else {})
    rows = [["", *columns]]
    rows += [
        [name, *(_cell(each, name) for each in columns.values())]
        for name in _MEASURES
        if name in result
    ]
    for label, *cells in rows:
        print(f"{label:9}" + "".join(f"{cell:32}" for cell in cells).rstrip())


def _cell(means: dict[str, Any], name: str) -> str:
    interval = means["intervals"][name]
    return f"{means[name]:.4g}" + (" ({:.4g} to {:.4g})".format(*interval) if interval else "")
