"""Every setting of the learner."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field

from rewardlab.core.errors import InputError, unknown
from rewardlab.core.settings import AbsentMeans, Real, Settings, Whole
from rewardlab.rewards.time_limits import TimeLimit
from rewardlab.tasks.layout import Layout
from rewardlab.tasks.level_seeds import FRESH_LEVELS, LevelSeeds

if TYPE_CHECKING:  # which would load NumPy for `--help`
    from rewardlab.tasks.task import Task

NetworkName = Literal["sparse", "dissertation"]
MAX_ROLLOUT = 2**18
SEEDS_TOGETHER = 8  # in one update on a GPU
_MOST_OBSERVED_BYTES = 2**28
_BYTES_OF_MEMORY = 2048  # that a recurrent agent needs for each step

PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    # Spelt out in full, so that no change of a default can reach it.
    "dissertation": {
        "network": "dissertation",
        "memory": False,
        "observe": False,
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
        "norm_obs": False,
        "norm_reward": False,
        "ent_coef": 0.01,
        "vf_coef": 0.5,
        "max_grad_norm": 0.5,
        "target_kl": None,
        "time_limit": "deadline",
        "reset_each_rollout": True,
        "level_pool": 65_536,
    },
}

# What the default preset changes on a task whose observations or actions are measurements.
CONTROL: dict[str, Any] = {
    "num_steps": 128,
    "num_minibatches": 8,
    "ent_coef": 0.0,
    "learning_rate": 1e-3,
    "update_epochs": 6,
}
CONTINUOUS_CONTROL: dict[str, Any] = CONTROL | {"update_epochs": 8}
_REWARD_FLAGS = ("time_cost", "action_cost", "final_reward_penalty", "time_bonus", "box_reward")
_PoolSize = Annotated[Whole, Field(ge=1, le=FRESH_LEVELS.count)]


def _none_is(word: str) -> BeforeValidator:
    """Let a word stand for None, since TOML has no null."""
    return BeforeValidator(lambda value: None if value == word else value)


class PPOConfig(Settings):
    """Each field with a description is also an option of `rewardlab train`."""

    preset: str = Field(
        "default",
        description="The set of defaults: default (shown here) or dissertation.",
    )
    network: Annotated[NetworkName, AbsentMeans("dissertation")] = Field(
        "sparse", description="The kind of network: sparse or dissertation."
    )
    memory: Annotated[bool, AbsentMeans(False)] = Field(
        False, description="Train a recurrent agent."
    )
    observe: Annotated[bool, AbsentMeans(False)] = Field(
        True, description="Let the agent observe the stages that the reward and the endings track."
    )
    total_timesteps: Whole = Field(1_000_000, ge=1, le=10**12, description="Training steps.")
    learning_rate: Real = Field(2e-3, gt=0, le=1, description="Adam's learning rate.")
    anneal_lr: bool = Field(True, description="Lower the learning rate linearly towards 0.")
    num_envs: Whole = Field(16, ge=1, le=4096, description="Environments that run in parallel.")
    num_steps: Whole = Field(
        256, ge=1, description="Steps that each environment takes in a rollout."
    )
    gamma: Real = Field(0.99, ge=0, le=1, description="The discount.")
    gae_lambda: Real = Field(
        0.95, ge=0, le=1, description="The lambda of generalised advantage estimation."
    )
    num_minibatches: Whole = Field(4, ge=1, le=4096, description="Minibatches in an epoch.")
    update_epochs: Whole = Field(
        4, ge=1, le=1000, description="Epochs of training on each rollout."
    )
    clip_coef: Real = Field(0.2, gt=0, description="PPO's clip range.")
    clip_vloss: bool = Field(False, description="Clip the value loss too.")
    norm_adv: bool = Field(True, description="Normalise advantages.")
    norm_obs: Annotated[bool, AbsentMeans(False)] = Field(
        True, description="Standardise observations by running statistics."
    )
    norm_reward: Annotated[bool, AbsentMeans(False)] = Field(
        True, description="Standardise the critic's returns by running statistics."
    )
    ent_coef: Real = Field(0.02, ge=0, description="The weight of the entropy bonus.")
    vf_coef: Real = Field(0.5, ge=0, description="The weight of the value loss.")
    max_grad_norm: Real = Field(0.5, gt=0, description="Clip each gradient to this norm.")
    target_kl: Annotated[Annotated[Real, Field(gt=0)] | None, _none_is("none")] = Field(
        None, description="Stop an update once the KL divergence passes this."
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
    def for_task(cls, task: "Task", values: Mapping[str, Any]) -> Self:
        """Fill in the defaults that follow the task and its spaces."""
        defaults: dict[str, Any] = {"gamma": task.default_gamma}
        if values.get("preset", "default") == "default":
            if task.layout.continuous:
                defaults |= CONTINUOUS_CONTROL
            elif task.scaling and task.scaling.has_units.any() and not task.layout.num_cells:
                defaults |= CONTROL
            if copies := 1 if task.unwrapped.copies_interfere() else task.fixed_copies:
                rollout_size = cls.checked(defaults).rollout_size
                defaults |= {"num_envs": copies, "num_steps": max(rollout_size // copies, 16)}
            if task.unwrapped.has_step_chance():
                defaults["level_pool"] = None  # not every source of chance can be seeded anew
        if task.is_vector:
            defaults["level_pool"] = None
        config = cls.from_preset(defaults | dict(values))
        if task.is_vector and config.level_pool:
            raise InputError(
                "level_pool: a vector environment resets its own copies, so their levels cannot "
                "be chosen; leave level_pool out, or name the single environment as the task"
            )
        if config.num_envs > 1 and task.unwrapped.copies_interfere():
            raise InputError(
                f"num_envs = {config.num_envs}: copies of this environment share state, such as "
                "a global or a class attribute, so they cannot step side by side; set num_envs = "
                "1, or keep each copy's state in its own attributes"
            )
        return config

    @classmethod
    def unknown_key(cls, key: str) -> InputError:
        if key in _REWARD_FLAGS:
            return InputError(f"{key!r} is part of a reward; write it in the design's formula")
        if key == "steps":
            return InputError("unknown key 'steps'; put it above [learner], or use total_timesteps")
        return super().unknown_key(key)

    def check_sizes(self, layout: Layout) -> None:
        """Check the settings against each other. A study may give them in different tables."""
        num_bytes = layout.num_bytes + _BYTES_OF_MEMORY * self.memory
        if self.rollout_size > MAX_ROLLOUT:
            raise InputError(f"num_envs * num_steps is over the limit of {MAX_ROLLOUT:,}")
        if self.rollout_size > (most := _MOST_OBSERVED_BYTES // num_bytes):
            raise InputError(
                f"num_envs * num_steps is over the limit of {most:,} for an agent of this size"
            )
        if self.rollout_size < 2 * self.num_minibatches:
            raise InputError(
                f"num_minibatches = {self.num_minibatches} leaves under two samples in each "
                f"minibatch, as a rollout has {self.rollout_size} (num_envs * num_steps); use "
                "fewer minibatches"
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


_EVALUATION_BUDGET = 0.1
_FEWEST_EVALUATIONS, _FEWEST_EPISODES, _FEWEST_AT_THE_END = 4, 2, 10


class EvaluationConfig(Settings):
    count: Whole = Field(20, ge=1, le=10_000)  # besides the one before training
    episodes: Whole = Field(100, ge=1, le=4096)
    # Evaluations' steps as a share of training's, half of them for the last. None plays `episodes`.
    budget: Annotated[Annotated[Real, Field(gt=0)] | None, AbsentMeans(None)] = None

    def for_task(self, task: "Task", steps: int) -> Self:
        """Fill in the defaults of a task on which an evaluation's steps cost as much as others."""
        given = self.model_fields_set
        if "budget" not in given and (task.compiled or "episodes" in given):
            return self
        budget, count = self.budget or _EVALUATION_BUDGET, self.count
        if "count" not in given:
            least = (task.fixed_copies or _FEWEST_EPISODES) * task.max_steps
            count = min(max(int(budget * steps / 2 / least), _FEWEST_EVALUATIONS), count)
        return self.model_copy(update={"budget": budget, "count": count})

    def episodes_in(self, steps: int, is_last: bool, length: float, copies: int | None) -> int:
        """Return the size of an evaluation in a run of `steps`, if episodes last `length`."""
        if self.budget is None:
            return self.episodes
        affordable = int(self.budget * steps / 2 / (1 if is_last else self.count) / length)
        least = _FEWEST_AT_THE_END if is_last else _FEWEST_EPISODES
        # A vector environment steps all its copies, whether or not they are wanted.
        return min(-(-max(affordable, least) // (copies or 1)) * (copies or 1), self.episodes)
