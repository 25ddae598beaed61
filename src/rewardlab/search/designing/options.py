"""The options of `rewardlab design`."""

from pydantic import Field

from rewardlab.core.settings import Real, Settings, Whole


class DesignOptions(Settings):
    """Each field with a description is also an option of the command."""

    intent: str | None = Field(
        None,
        coerce_numbers_to_str=True,
        description="The formula for what you want, if not the task's.",
    )
    reward: str | None = Field(None, description="Tune this formula, and build none of our own.")
    ranges: dict[str, tuple[Real, Real]] = Field(default_factory=dict)
    steps: Whole | None = Field(
        None,
        ge=1,
        le=10**12,
        description="The length of the training that the reward is meant for. "
        "It is a million on a compiled task, and else 200,000.",
    )
    budget: Whole | None = Field(
        None,
        ge=1,
        le=10**14,
        description="The steps that the search may train in all. It is 50 times --steps.",
    )
    task_name: str | None = Field(None, description="One task of a study that has several.")
    parameters: dict[str, Real] = Field(default_factory=dict)
    constraints: list[str] = Field(default_factory=list)
