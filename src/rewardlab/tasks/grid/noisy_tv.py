"""A row of rooms with a television in the first: noise that no model can learn to predict."""

from rewardlab.tasks.grid.maps import MapOptions, map_task
from rewardlab.tasks.grid.options import SightOptions
from rewardlab.tasks.grid.task import GridTask

_MAX_STEPS = 150
_MAP = """
#################
T...#...#...2...#
T...#...#...#...#
T.>.#...1...#...#
T...#...#...#...#
T...+...#...#..G#
#################
"""
_DOORS = {"1": "red door", "2": "green door"}


class TvOptions(SightOptions):
    tv: bool = True  # switched off, it is a purple wall


def noisy_tv(max_steps: int | None, options: TvOptions) -> GridTask:
    legend = _DOORS | {"T": "tv" if options.tv else "purple wall"}
    drawn = MapOptions(map=_MAP, legend=legend, **options.model_dump(exclude={"tv"}))
    return map_task(max_steps or _MAX_STEPS, drawn)
