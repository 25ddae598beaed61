"""Every setting of the learner."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field

from rewardlab.core.errors import InputError, unknown
from rewardlab.core.settings import AbsentMeans, Real, Settings, Whole
from rewardlab.rewards.time_limits import TimeLimit
from rewardlab.tasks.layout import Layout
from rewardlab.tasks.level_seeds import FRESH_LEVELS, LevelSeeds

NetworkName = Literal["sparse", "dissertation"]
MAX_ROLLOUT = 2**18
SEEDS_TOGETHER = 8  # in one update on a GPU
_MOST_OBSERVED_BYTES = 2**28

PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    # Spelt out in full, so that no change of a default can reach it.
    "dissertation": {
        "network": "dissertation",
        "learning_rate": 2.5e-4,
        "anneal_lr": False,
        "num_envs": 32,
        "num_steps": 256,
        "gamma": 0.99,
        "gae_lambda": 0.95,
        "num_minibatches": 16,
        "update_epochs": 4,
        "clip_coef": 0.2,
        "clip_vloss": True,
        "norm_adv": True,
        "ent_coef": 0.01,
        "vf_coef": 0.5,
        "max_grad_norm": 0.5,
        "target_kl": None,
        "time_limit": "deadline",
        "reset_each_rollout": True,
        "level_pool": 65_536,
    },
}

_REWARD_FLAGS = ("time_cost", "action_cost", "final_reward_penalty", "time_bonus", "box_reward")
_PoolSize = Annotated[Whole, Field(ge=1, le=FRESH_LEVELS.count)]


def _none_is(word: str) -> BeforeValidator:
    """Let a word stand for None, since TOML has no null."""
    return BeforeValidator(lambda value: None if value == word else value)


class PPOConfig(Settings):
    """Each field with a description is also an option of `rewardlab train`."""

    preset: str = Field(
        "default", description="default or dissertation. The other defaults are those of the first."
    )
    network: Annotated[NetworkName, AbsentMeans("dissertation")] = Field(
        "sparse", description="The kind of network."
    )
    total_timesteps: Whole = Field(1_000_000, ge=1, le=10**12, description="Training steps.")
    learning_rate: Real = Field(2e-3, gt=0, le=1, description="Adam's learning rate.")
    anneal_lr: bool = Field(True, description="Lower the learning rate towards 0.")
    num_envs: Whole = Field(16, ge=1, le=4096, description="Environments.")
    num_steps: Whole = Field(256, ge=1, description="Steps of each environment in a rollout.")
    gamma: Real = Field(0.99, ge=0, le=1, description="The discount.")
    gae_lambda: Real = Field(0.95, ge=0, le=1, description="The advantage estimate's lambda.")
    num_minibatches: Whole = Field(4, ge=1, le=4096, description="Minibatches in an epoch.")
    update_epochs: Whole = Field(4, ge=1, le=1000, description="Epochs on each rollout.")
    clip_coef: Real = Field(0.2, gt=0, description="The clip range.")
    # Clipping lets the critic move about `clip_coef` an update, whatever the reward's scale, and
    # so would handicap designs that pay in larger numbers.
    clip_vloss: bool = Field(False, description="Clip the value too.")
    norm_adv: bool = Field(True, description="Normalise advantages.")
    ent_coef: Real = Field(0.02, ge=0, description="The entropy's weight.")
    vf_coef: Real = Field(0.5, ge=0, description="The value loss's weight.")
    max_grad_norm: Real = Field(0.5, gt=0, description="The largest norm of a gradient.")
    target_kl: Annotated[Annotated[Real, Field(gt=0)] | None, _none_is("none")] = Field(
        None, description="Stop an update past this KL divergence."
    )
    time_limit: TimeLimit | None = None  # None leaves it to the reward and gamma
    reset_each_rollout: bool = False
    level_pool: Annotated[_PoolSize | None, _none_is("fresh")] = 8192

    @classmethod
    def from_preset(cls, values: Mapping[str, Any]) -> Self:
        preset = str(values.get("preset", "default"))
        if preset not in PRESETS:
            raise unknown("preset", preset, PRESETS)
        return cls.checked(PRESETS[preset] | dict(values))

    @classmethod
    def unknown_key(cls, key: str) -> InputError:
        if key in _REWARD_FLAGS:
            return InputError(f"{key!r} is part of a reward; write it in the design's formula")
        if key == "steps":
            return InputError("unknown key 'steps'; put it above [learner], or use total_timesteps")
        return super().unknown_key(key)

    def check_sizes(self, layout: Layout) -> None:
        """Check the settings against each other. A study may give them in different tables."""
        if self.rollout_size > MAX_ROLLOUT:
            raise InputError(f"num_envs * num_steps is over the limit of {MAX_ROLLOUT:,}")
        if self.rollout_size > (most := _MOST_OBSERVED_BYTES // layout.num_bytes):
            raise InputError(f"for observations this large, num_envs * num_steps may be {most:,}")
        if self.rollout_size < 2 * self.num_minibatches:
            raise InputError(
                f"num_minibatches = {self.num_minibatches} leaves under two samples in each, "
                f"of num_envs * num_steps = {self.rollout_size}"
            )

    @property
    def rollout_size(self) -> int:
        return self.num_envs * self.num_steps

    @property
    def num_updates(self) -> int:
        return max(1, self.total_timesteps // self.rollout_size)

    @property
    def steps(self) -> int:
        """The steps really trained: whole updates."""
        return self.num_updates * self.rollout_size

    @property
    def levels(self) -> LevelSeeds:
        return LevelSeeds(0, self.level_pool) if self.level_pool else FRESH_LEVELS


class EvaluationConfig(Settings):
    count: Whole = Field(20, ge=1, le=10_000)  # besides the one before training
    episodes: Whole = Field(100, ge=1, le=4096)
