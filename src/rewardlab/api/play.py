"""`rewardlab play`: one episode, a step at a time."""

from contextlib import ExitStack
from pathlib import Path

from rewardlab.api.agent_loading import AgentOptions, load_agent
from rewardlab.core.errors import InputError
from rewardlab.core.usercode import Sources, using
from rewardlab.learn.policy import Greedy
from rewardlab.report.frames import OUTPUTS, frame_of, save_gif, window
from rewardlab.study.results.behaviour import PlayedStep, play_steps
from rewardlab.tasks.policy import Policy

MOST_GIF_STEPS = 1024


def play(
    agent_options: AgentOptions,
    seed: int,
    most_steps: int,
    gif: bool,
    live: bool = False,
    is_greedy: bool = False,
) -> tuple[PlayedStep, Path | None]:
    """Play one episode, and return its last step and the GIF's path."""
    if agent_options.random and is_greedy:
        raise InputError("give --random or --greedy, not both")
    frames = []
    with using(Sources()), ExitStack() as stack:
        found = load_agent(agent_options)
        assert isinstance(found.policy, Policy)
        policy = Greedy(found.problem.task.layout, found.policy) if is_greedy else found.policy
        show = stack.enter_context(window(found.task_name)) if live else None
        for played in play_steps(
            found.problem, found.context, policy, seed, most_steps, gif or live
        ):
            if not (gif or live):
                continue
            if played.picture is None:
                raise InputError(f"{found.task_name} cannot be drawn; evaluate it instead")
            frame = frame_of(played, found.name)
            if gif and played.step <= MOST_GIF_STEPS:
                frames.append(frame)
            if show and not show(frame):
                break
    if not gif:
        return played, None
    save_gif(frames, path := OUTPUTS / f"trajectory-{found.name}.gif")
    return played, path
