"""The options of `rewardlab train`."""

from pathlib import Path
from typing import Annotated, Any

from rewardlab.cli.options import (
    AsJson,
    Intent,
    MaxSteps,
    Parameters,
    TaskOptions,
    option,
    typed_pairs,
)
from rewardlab.cli.results import show, stoppable
from rewardlab.cli.settings_options import options_of
from rewardlab.learn.ppo.config import PPOConfig


@options_of(PPOConfig)
def train(
    env_id: Annotated[str, option(help="The task.", default=True)] = "MiniGrid-Empty-6x6-v0",
    exp_name: Annotated[str | None, option(help="The agent's name.", default="the time")] = None,
    seed: Annotated[int, option(help="The seed.", default=True)] = 1,
    time_cost: Annotated[float | None, option(help="The cost of each step.")] = None,
    action_cost: Annotated[
        float | None, option(help="The cost of each action but drop and done.")
    ] = None,
    final_reward_penalty: Annotated[bool | None, option(help="Pay less for late success.")] = None,
    time_bonus: Annotated[float | None, option(help="The reward for each step alive.")] = None,
    box_reward: Annotated[
        float | None, option(help="The reward for each meal.", default="1")
    ] = None,
    reward: Annotated[
        str | None, option(help="A reward formula, in place of the five options above.")
    ] = None,
    parameters: Parameters = None,
    intent: Intent = None,
    cont_energy_wrapper: Annotated[
        bool | None, option(help="Give a grid's agent energy, which each step uses up.")
    ] = None,
    initial_energy: Annotated[
        int | None, option(help="The energy at the start.", default="25")
    ] = None,
    refuel_goal: Annotated[
        int | None, option(help="The energy after reaching the goal.", default="20")
    ] = None,
    fully_obs: Annotated[bool | None, option(help="Let the agent see the whole grid.")] = None,
    max_steps: MaxSteps = None,
    options: TaskOptions = None,
    out: Annotated[
        Path | None, option(help="The results folder.", default="results/ENV-ID/EXP-NAME")
    ] = None,
    plot: Annotated[bool, option(help="Save the curves under outputs/.")] = False,
    capture_video: Annotated[bool, option(help="Save a GIF of the agent under outputs/.")] = False,
    verbose: Annotated[bool, option(help="Show progress.", default=True)] = True,
    device: Annotated[
        str | None, option(help="Train on cpu or gpu. auto means cpu.", default="auto")
    ] = None,
    cuda: Annotated[
        bool | None,
        option(
            help="The original's flag. Both --cuda and --no-cuda train on the CPU; see --device."
        ),
    ] = None,
    wandb: Annotated[bool, option(help="Send training curves to W&B.")] = False,
    wandb_project: Annotated[
        str | None, option(help="The W&B project for --wandb.", default="experiments-test")
    ] = None,
    tensorboard: Annotated[bool, option(help="Write training curves for TensorBoard.")] = False,
    as_json: AsJson = False,
    **learner: Any,
) -> None:
    """Train one agent, with the flags of the original study's train.py."""
    given = {name: value for name, value in (locals() | learner).items() if value is not None}
    given["parameters"] = typed_pairs("--set", parameters)
    given["options"] = typed_pairs("--option", options)
    del given["as_json"], given["learner"]
    with stoppable():
        from rewardlab.api.train import train_one

        results, agent = train_one(given)
    show(results, as_json, agent)
