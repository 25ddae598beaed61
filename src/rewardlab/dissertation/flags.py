"""The original study's training flags, as a study of one task and one design."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from rewardlab.core.errors import InputError, unknown
from rewardlab.core.validation import Real, Settings, Whole
from rewardlab.learn.ppo.settings import Learner
from rewardlab.tasks.grid.energy_boxes import VARIANTS
from rewardlab.tasks.loading import known_spelling, load_task
from rewardlab.tasks.task import Task

_FOUR_ROOMS, _FOUR_ROOMS_LIMIT = "MiniGrid-FourRooms-v0", 1024
_NAVIGATION_ONLY = ("time_cost", "action_cost", "final_reward_penalty")
_ENERGY_ONLY = ("time_bonus", "box_reward")
_BUDGET_ONLY = ("initial_energy", "refuel_goal")
REWARD_FLAGS = (*_NAVIGATION_ONLY, *_ENERGY_ONLY)


class Flags(Settings):
    """Those that are not settings of the learner."""

    env_id: Annotated[str, AfterValidator(known_spelling)] = "MiniGrid-Empty-6x6-v0"
    fully_obs: bool = False
    time_cost: Real = 0
    action_cost: Real = 0
    final_reward_penalty: bool = False
    time_bonus: Real = 0
    box_reward: Real = 1
    cont_energy_wrapper: bool = False
    initial_energy: Whole = Field(25, ge=0)
    refuel_goal: Whole = Field(20, ge=0)

    @classmethod
    def unknown_key(cls, key: str) -> InputError:
        return unknown("setting", key, [*cls.model_fields, *Learner.model_fields])

    @property
    def has_energy(self) -> bool:
        return self.cont_energy_wrapper or self.env_id in VARIANTS

    def check_all_apply(self) -> None:
        """The original's files hold 0 where a flag does not apply, and its scripts the default."""
        idle = [*(_NAVIGATION_ONLY if self.has_energy else _ENERGY_ONLY)]
        idle += _BUDGET_ONLY if not self.cont_energy_wrapper else ()
        for name in idle:
            if getattr(self, name) not in (0, type(self).model_fields[name].default):
                where = "without cont_energy_wrapper" if name in _BUDGET_ONLY else "on this task"
                raise InputError(f"{name} would have no effect {where}")
        if self.cont_energy_wrapper and self.env_id in VARIANTS:
            raise InputError(f"cont_energy_wrapper: {self.env_id} has energy already")

    def task(self) -> dict[str, Any]:
        self.check_all_apply()
        task: dict[str, Any] = {"id": self.env_id}
        if self.fully_obs:
            task["fully_obs"] = True
        if self.cont_energy_wrapper:
            task |= {name: getattr(self, name) for name in _BUDGET_ONLY}
        if self.env_id == _FOUR_ROOMS:
            task["max_steps"] = _FOUR_ROOMS_LIMIT
        return task

    def design_for(self, entry: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
        """As `design`, for a task's table in a study."""
        options = {key: value for key, value in entry.items() if key != "id"}
        task = load_task(self.env_id, options)
        if "native" not in task.facts:
            raise InputError(f"{self.env_id} has no reward of its own; give one with --reward")
        return self.design(task, options)

    def design(self, task: Task, options: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
        """Its name in the dissertation, and its table. `options` are the task's."""
        is_grid = task.layout.num_cells > 0
        if self.has_energy:
            variant = VARIANTS.get(self.env_id)
            start = options.get("initial_energy") or (variant and variant.initial_energy)
            terms = {
                "box_reward": f"box_reward * {'ate' if variant else 'success'}",
                "time_bonus": f"time_bonus * (1 - {start} * failure)",
            }
            used = [name for name in terms if getattr(self, name)]
            name = "+".join({"box_reward": "goal", "time_bonus": "lifetime"}[each] for each in used)
            reward = " + ".join(terms[each] for each in used) or "0"
        else:
            if not is_grid and (self.final_reward_penalty or self.action_cost):
                raise InputError("final_reward_penalty and action_cost need a MiniGrid task")
            costs = {
                "time_cost": "time_cost",
                "action_cost": "action_cost * (action != 4 and action != 6)",
            }
            used = [name for name in costs if getattr(self, name)]
            base = "success" if is_grid else "native"
            base += " * (1 - 0.9 * t / max_steps)" * self.final_reward_penalty
            name = "B" * self.final_reward_penalty + "C" * bool(used) or "A"
            reward = " - ".join([base, *(costs[each] for each in used)])
        parameters = {each: getattr(self, each) for each in used}
        return name or "nothing", {"reward": reward, "parameters": parameters}
