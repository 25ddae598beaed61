"""A grid's witness as a GIF, beside the intended behaviour, drawn by MiniGrid's own renderer."""

from pathlib import Path

import numpy as np
from minigrid.core.grid import Grid
from minigrid.core.world_object import WorldObj
from PIL import Image, ImageDraw, ImageFont

from rewardlab.analysis.results import Audit, Witness
from rewardlab.analysis.wording import figure
from rewardlab.errors import InputError
from rewardlab.tasks.grid.cells import BALL, COLOUR, EMPTY, FULL_BOX, KIND, unpack
from rewardlab.tasks.model import Scene

_WIDTH, _MARGIN, _CAPTION = 288, 10, 66
_FRAME_MS, _LAST_FRAME_MS = 250, 2000


def save_animation(audit: Audit, path: Path) -> None:
    if audit.witness is None:
        return
    episodes = {"Optimal for the reward": audit.witness}
    if audit.intended:
        episodes["Intended"] = audit.intended
    frames = []
    for step in range(max(len(episode.frames) for episode in episodes.values())):
        panels = [_panel(title, episode, step) for title, episode in episodes.items()]
        frames.append(Image.fromarray(np.hstack(panels)))
    durations = [_FRAME_MS] * (len(frames) - 1) + [_LAST_FRAME_MS]
    try:
        frames[0].save(
            path, "GIF", save_all=True, append_images=frames[1:], duration=durations, loop=0
        )
    except OSError as error:
        raise InputError(f"gif: {path} cannot be written: {error.strerror}") from None


def _panel(title: str, episode: Witness, step: int) -> np.ndarray:
    """An episode that is over stays on its last scene."""
    step = min(step, len(episode.frames) - 1)
    scene, reward = episode.frames[step]
    total = sum(paid for _, paid in episode.frames[: step + 1])
    tile = max(_WIDTH // max(scene.cells.shape), 3)
    grid = Image.fromarray(_grid(scene, tile))
    size = (max(grid.width, _WIDTH) + 2 * _MARGIN, grid.height + _CAPTION + _MARGIN)
    panel = Image.new("RGB", size, "white")
    panel.paste(grid, (_MARGIN, _CAPTION))
    if scene.carried != EMPTY:
        panel.paste(Image.fromarray(_tile(scene.carried, None, 32)), (size[0] - _MARGIN - 32, 8))
    ending = f": {episode.ending}" if step == len(episode.actions) else ""
    lines = [
        title,
        f"step {step} of {len(episode.actions)}{ending}",
        f"reward {figure(reward, 3)}, in all {figure(total)}"
        + (f", energy {scene.energy}" if episode.frames[0][0].energy else ""),
    ]
    font = ImageFont.load_default(15)
    ImageDraw.Draw(panel).multiline_text((_MARGIN, 5), "\n".join(lines), "black", font)
    return np.asarray(panel)


def _grid(scene: Scene, size: int) -> np.ndarray:
    distinct, which = np.unique(scene.cells.T, return_inverse=True)
    tiles = np.array([_tile(cell, None, size) for cell in distinct.tolist()])[which]
    tiles[scene.y, scene.x] = _tile(int(scene.cells[scene.x, scene.y]), scene.direction, size)
    rows, columns = which.shape
    return tiles.swapaxes(1, 2).reshape(rows * size, columns * size, 3)


def _tile(cell: int, agent_direction: int | None, size: int) -> np.ndarray:
    # MiniGrid draws a full box like an empty one, so food is shown as a ball.
    shown = cell & COLOUR | BALL if cell & KIND == FULL_BOX else cell
    item = WorldObj.decode(*map(int, unpack(np.uint8(shown))))
    return Grid.render_tile(item, agent_direction, tile_size=size).astype(np.uint8)
