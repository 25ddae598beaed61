"""The options that grid tasks share."""

from pydantic import Field, field_validator

from rewardlab.core.errors import InputError
from rewardlab.core.settings import Settings, Whole
from rewardlab.tasks.grid.energy import EnergyRules
from rewardlab.tasks.grid.view import MAX_VIEW
from rewardlab.tasks.task import MAX_STEPS_LIMIT


class SightOptions(Settings):
    agent_view_size: Whole | None = Field(None, ge=3, le=MAX_VIEW)
    fully_obs: bool = False

    @field_validator("agent_view_size")
    @classmethod
    def _odd(cls, size: int | None) -> int | None:
        if size and size % 2 == 0:
            raise ValueError("input should be odd")
        return size

    def budget(self) -> EnergyRules:
        return EnergyRules()


class GridOptions(SightOptions):
    initial_energy: Whole | None = Field(None, ge=1, le=MAX_STEPS_LIMIT)
    refuel_goal: Whole | None = Field(None, ge=1, le=MAX_STEPS_LIMIT)

    def budget(self) -> EnergyRules:
        if not self.initial_energy and self.refuel_goal:
            raise InputError("refuel_goal needs initial_energy")
        energy = self.initial_energy or 0
        return EnergyRules(energy, refuel=self.refuel_goal or energy)
