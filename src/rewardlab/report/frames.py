"""Pictures of an episode, with a caption, as a GIF or in a window. MiniGrid draws the tiles."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
from minigrid.core.grid import Grid
from minigrid.core.world_object import WorldObj
from PIL import Image, ImageDraw, ImageFont

from rewardlab.analysis.explain.wording import figure
from rewardlab.core.errors import InputError
from rewardlab.core.files import replacing
from rewardlab.study.results.behaviour import PlayedStep
from rewardlab.tasks.grid.cells import BALL, COLOUR, EMPTY, FULL_BOX, KIND, VISIBLE, unpack
from rewardlab.tasks.model import Scene

Picture = Scene | np.ndarray

OUTPUTS = Path("outputs")
_WIDTH, _MARGIN, _CAPTION, _ICON = 288, 10, 66, 32
# MiniGrid colours each pixel in Python, so tiles are drawn once at this size and then scaled.
# Its cache of tiles ignores how finely they were drawn, so this is a size that nobody else uses.
_TILE = 67
_FRAME_MS, _LAST_FRAME_MS = 200, 2000
_QUICKLY = Image.Quantize.FASTOCTREE


_font = cache(lambda: ImageFont.load_default(15))


def frame_of(played: PlayedStep, title: str) -> np.ndarray:
    assert played.picture is not None
    step = f"step {played.step}" + (f": {played.ending}" if played.ending else "")
    return captioned(played.picture, title, step, played.reward, played.total)


def captioned(picture: Picture, title: str, step: str, reward: float, total: float) -> np.ndarray:
    scene = picture if isinstance(picture, Scene) else None
    image = Image.fromarray(_grid(picture) if isinstance(picture, Scene) else picture)
    size = (max(image.width, _WIDTH) + 2 * _MARGIN, image.height + _CAPTION + _MARGIN)
    panel = Image.new("RGB", size, "white")
    panel.paste(image, (_MARGIN, _CAPTION))
    if scene and scene.carried != EMPTY:
        icon = Image.fromarray(_tile(scene.carried, None, _ICON))
        panel.paste(icon, (size[0] - _MARGIN - _ICON, 8))
    energy = f", energy {scene.energy}" if scene and scene.energy is not None else ""
    lines = [title, step + energy, f"reward {figure(reward, 3)}, in all {figure(total)}"]
    ImageDraw.Draw(panel).multiline_text((_MARGIN, 5), "\n".join(lines), "black", _font())
    return np.asarray(panel)


def save_gif(frames: Sequence[np.ndarray], path: Path) -> None:
    first, *rest = (Image.fromarray(each).quantize(method=_QUICKLY) for each in frames)
    durations = [_FRAME_MS] * len(rest) + [_LAST_FRAME_MS]
    try:
        path.parent.mkdir(exist_ok=True)
        with replacing(path, binary=True) as file:
            first.save(file, "GIF", save_all=True, append_images=rest, duration=durations, loop=0)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}") from None


@contextmanager
def window(title: str) -> Iterator[Callable[[np.ndarray], bool]]:
    """Open a window. The function that this gives shows a frame, and says if it is still open."""
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    import pygame

    def show(frame: np.ndarray) -> bool:
        surface = pygame.surfarray.make_surface(frame.swapaxes(0, 1))
        screen = pygame.display.get_surface() or pygame.display.set_mode(surface.get_size())
        screen.blit(surface, (0, 0))
        pygame.display.flip()
        pygame.time.wait(_FRAME_MS)
        return not pygame.event.get(pygame.QUIT)

    pygame.display.init()
    try:
        # With no screen, SDL quietly falls back on drawing nowhere.
        if pygame.display.get_driver() in ("offscreen", "dummy") and not os.getenv(
            "SDL_VIDEODRIVER"
        ):
            raise InputError("there is no screen to open a window on; use --capture-gif")
        pygame.display.set_caption(title)
        yield show
    finally:
        pygame.display.quit()


def _grid(scene: Scene) -> np.ndarray:
    size = max(_WIDTH // max(scene.cells.shape), 3)
    distinct, which = np.unique(scene.cells.T, return_inverse=True)
    tiles = np.array([_tile(cell, None, size) for cell in distinct.tolist()])[which]
    tiles[scene.y, scene.x] = _tile(int(scene.cells[scene.x, scene.y]), scene.direction, size)
    rows, columns = which.shape
    return tiles.swapaxes(1, 2).reshape(rows * size, columns * size, 3)


@cache
def _tile(cell: int, agent_direction: int | None, size: int) -> np.ndarray:
    # MiniGrid draws a full box like an empty one, so food is shown as a ball.
    shown = cell & COLOUR | BALL if cell & KIND == FULL_BOX else cell & VISIBLE
    item = WorldObj.decode(*map(int, unpack(np.uint8(shown))))
    drawn = Grid.render_tile(item, agent_direction, tile_size=_TILE, subdivs=1).astype(np.uint8)
    return np.asarray(Image.fromarray(drawn).resize((size, size), Image.Resampling.HAMMING))
