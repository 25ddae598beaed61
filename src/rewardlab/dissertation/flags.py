"""The original study's training flags, as a study of one task and one design."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from rewardlab.core.errors import InputError, unknown
from rewardlab.core.settings import Real, Settings, Whole
from rewardlab.dissertation.meals import has_energy
from rewardlab.learn.ppo.config import PPOConfig
from rewardlab.study.spec.runs import FormulaSpec
from rewardlab.tasks.grid.energy import EnergyRules
from rewardlab.tasks.grid.energy_boxes import VARIANTS
from rewardlab.tasks.loading import known_spelling, load_task
from rewardlab.tasks.task import Task

# Where the original set a limit other than the task's own.
TASK_OPTIONS = {"MiniGrid-FourRooms-v0": {"max_steps": 1024}}
_NAVIGATION_ONLY = ("time_cost", "action_cost", "final_reward_penalty")
_ENERGY_ONLY = ("time_bonus", "box_reward")
_BUDGET_ONLY = ("initial_energy", "refuel_goal")
REWARD_FLAGS = (*_NAVIGATION_ONLY, *_ENERGY_ONLY)


class Flags(Settings):
    """The original's flags for the task and the reward. Its others are settings of the learner."""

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
        return unknown("setting", key, [*cls.model_fields, *PPOConfig.model_fields])

    def task(self) -> dict[str, Any]:
        """Return the task's table, as a study file would have it."""
        task: dict[str, Any] = {"id": self.env_id}
        if self.fully_obs:
            task["fully_obs"] = True
        if not self.cont_energy_wrapper:
            self._check_unused(_BUDGET_ONLY, "without cont_energy_wrapper")
        elif self.env_id in VARIANTS:
            raise InputError(f"cont_energy_wrapper: {self.env_id} has energy already")
        else:
            task |= {name: getattr(self, name) for name in _BUDGET_ONLY}
        return task | TASK_OPTIONS.get(self.env_id, {})

    def design(self, task: Task) -> tuple[str, dict[str, Any]]:
        """Return the design's name in the dissertation, and its table."""
        # A grid that was put on a budget by its options can still take the flags of navigation.
        is_asked = self.cont_energy_wrapper or self.model_fields_set.intersection(_ENERGY_ONLY)
        if has_energy(task) and (is_asked or task.energy_rules.has_boxes):
            name, reward, used = self._energy_design(task.energy_rules)
        else:
            name, reward, used = self._navigation_design(task)
        return name, {"reward": reward, "parameters": {each: getattr(self, each) for each in used}}

    def check_pays_no_energy(self) -> None:
        self._check_unused(_ENERGY_ONLY)

    def design_for(self, entry: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
        """Load the task of a study's table, and return the design for it."""
        options = {key: value for key, value in entry.items() if key != "id"}
        return self.design(load_task(self.env_id, options))

    def _energy_design(self, energy_rules: EnergyRules) -> tuple[str, str, list[str]]:
        self._check_unused(_NAVIGATION_ONLY)
        terms = {
            "box_reward": f"box_reward * {'ate' if energy_rules.has_boxes else 'success'}",
            "time_bonus": f"time_bonus * (1 - {energy_rules.initial_energy} * failure)",
        }
        used = [name for name in terms if getattr(self, name)]
        name = "+".join({"box_reward": "goal", "time_bonus": "lifetime"}[each] for each in used)
        return name or "nothing", " + ".join(terms[each] for each in used) or "0", used

    def _navigation_design(self, task: Task) -> tuple[str, str, list[str]]:
        self.check_pays_no_energy()
        is_grid = task.layout.num_cells > 0
        if "native" not in task.facts:
            raise InputError(f"{self.env_id} has no reward of its own; give one with --reward")
        if not is_grid and (self.final_reward_penalty or self.action_cost):
            raise InputError("final_reward_penalty and action_cost need a MiniGrid task")
        costs = {
            "time_cost": "time_cost",
            "action_cost": "action_cost * (action != 4 and action != 6)",
        }
        used = [name for name in costs if getattr(self, name)]
        name, base = "", "success" if is_grid else "native"
        if self.final_reward_penalty:
            name, base = "B", f"{base} * (1 - 0.9 * t / max_steps)"
        if used:
            name += "C"
        return name or "A", " - ".join([base, *(costs[each] for each in used)]), used

    def _check_unused(self, names: Iterable[str], where: str = "on this task") -> None:
        """Refuse a flag that would have no effect.

        The original's files hold 0 where a flag does not apply, and its scripts the default.
        """
        for name in names:
            if getattr(self, name) not in (0, type(self).model_fields[name].default):
                raise InputError(f"{name} would have no effect {where}")


def playback_reward(
    env_id: str, task: Task, amounts: Mapping[str, float], remembered: FormulaSpec | None
) -> FormulaSpec:
    """Return the reward of `--time-bonus` and `--box-reward`, which default to the agent's own."""
    if remembered and remembered.parameters.keys() & _ENERGY_ONLY:
        amounts = {key: remembered.parameters.get(key, 0) for key in _ENERGY_ONLY} | dict(amounts)
    if "native" not in task.facts:
        return FormulaSpec(formula="0", parameters={})
    _, design = Flags.checked({"env_id": env_id, **amounts}).design(task)
    return FormulaSpec(formula=design["reward"], parameters=design["parameters"])
