"""The options of `rewardlab design`."""

from pydantic import Field

from rewardlab.core.settings import Real, Settings, Whole


class DesignOptions(Settings):
    """The settings of a search. Each field with a description is an option of the command."""

    intent: str | None = Field(
        None,
        coerce_numbers_to_str=True,
        description="The formula for what you want. The default is the task's own.",
    )
    reward: str | None = Field(
        None, description="Tune the parameters of this formula, instead of building a new reward."
    )
    ranges: dict[str, tuple[Real, Real]] = Field(default_factory=dict)
    steps: Whole | None = Field(
        None,
        ge=1,
        le=10**12,
        description=(
            "The training steps that the reward is meant for. The default is a million on a "
            "compiled task, and 200,000 on any other."
        ),
    )
    budget: Whole | None = Field(
        None,
        ge=1,
        le=10**14,
        description=(
            "The training steps that the whole search may use. The default is 50 times --steps."
        ),
    )
    task_name: str | None = Field(
        None, description="The task to design for, if the study has several."
    )
    parameters: dict[str, Real] = Field(default_factory=dict)
    constraints: list[str] = Field(default_factory=list)
