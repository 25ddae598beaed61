"""The options of `rewardlab play`."""

import sys
from typing import Annotated, Literal

import typer

from rewardlab.cli import options as shared
from rewardlab.cli.options import option


def play(
    env_id: shared.EnvId = None,
    agent_name: shared.AgentName = None,
    checkpoint: shared.Checkpoint = None,
    random: shared.Random = False,
    greedy: Annotated[bool, option(help="Always take the likeliest action.")] = False,
    max_timesteps: Annotated[int, typer.Option(min=1, help="Stop after this many steps.")] = 256,
    seed: Annotated[int, typer.Option(min=0, help="The seed of the level and the actions.")] = 1,
    time_bonus: Annotated[float | None, option(help="The reward for each step alive.")] = None,
    box_reward: Annotated[float | None, option(help="The reward for each meal.")] = None,
    reward: shared.Reward = None,
    fully_obs: shared.FullyObs = None,
    max_steps: shared.MaxSteps = None,
    render_mode: Annotated[
        Literal["human", "rgb_array"] | None,
        option(
            help="human opens a window, and rgb_array does not.",
            default="human at a terminal, unless a GIF is saved",
        ),
    ] = None,
    capture_gif: Annotated[bool, option(help="Save outputs/trajectory-NAME.gif.")] = False,
    run_code: shared.RunCode = False,
) -> None:
    """Watch an agent play one episode."""
    from rewardlab.api import play as api
    from rewardlab.api.agent_loading import AgentOptions

    agent_options = AgentOptions(
        env_id=env_id,
        agent_name=agent_name,
        checkpoint=checkpoint,
        random=random,
        fully_obs=fully_obs,
        max_steps=max_steps,
        reward=reward,
        time_bonus=time_bonus,
        box_reward=box_reward,
        run_code=run_code,
    )
    live = render_mode == "human" if render_mode else sys.stdout.isatty() and not capture_gif
    last, gif = api.play(agent_options, seed, max_timesteps, capture_gif, live, greedy)
    print(f"{last.step} steps, return {last.total:.6g}: {last.ending or 'stopped'}")
    if gif:
        most = api.MOST_GIF_STEPS
        print(f"GIF: {gif}" + (f" (the first {most:,} steps)" if last.step > most else ""))
