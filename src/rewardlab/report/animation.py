"""A witness as a GIF, beside the intended behaviour or a trained agent."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rewardlab.analysis.result_parts import Witness
from rewardlab.analysis.results import Audit
from rewardlab.report.frames import captioned, frame_of, save_gif
from rewardlab.study.results.behaviour import PlayedStep


def save_animation(audit: Audit, path: Path) -> None:
    if audit.witness is None or not audit.witness.frames:
        return
    episodes = {
        "Best-paid" if audit.verdict == "suspect" else "Optimal for the reward": audit.witness
    }
    if audit.intended:
        episodes["Intended"] = audit.intended
    steps = range(max(len(episode.frames) for episode in episodes.values()))
    save_gif(
        [np.hstack([_panel(*each, step) for each in episodes.items()]) for step in steps], path
    )


def save_agent_animation(
    title: str, course: Sequence[PlayedStep], audit: Audit, most_steps: int, path: Path
) -> None:
    is_optimal = audit.witness and audit.witness.frames and audit.verdict != "suspect"
    witness = audit.witness if is_optimal else None
    frames = []
    for step in range(min(max(len(course), len(witness.frames) if witness else 0), most_steps + 1)):
        agent = frame_of(course[min(step, len(course) - 1)], title)
        optimal = [_panel("Optimal for the reward", witness, step)] if witness else []
        frames.append(np.hstack([agent, *optimal]))
    save_gif(frames, path)


def _panel(title: str, episode: Witness, step: int) -> np.ndarray:
    """Draw one step of an episode. An episode that is over stays on its last scene."""
    step = min(step, len(episode.frames) - 1)
    scene, reward = episode.frames[step]
    total = sum(paid for _, paid in episode.frames[: step + 1])
    length = len(episode.actions) or episode.time  # continuous actions are not listed
    ending = f": {episode.ending}" if step == length else ""
    return captioned(scene, title, f"step {step} of {length}{ending}", reward, total)
