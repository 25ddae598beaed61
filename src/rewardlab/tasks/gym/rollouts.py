"""Real environments, stepped side by side under one policy."""

from contextlib import nullcontext, redirect_stdout
from typing import Any, NamedTuple

import numpy as np
from minigrid.minigrid_env import MiniGridEnv

from rewardlab.core.errors import CannotResume
from rewardlab.core.fingerprints import state_digest
from rewardlab.core.usercode import FAULTS, blame, blaming
from rewardlab.tasks.gym.encoding import Encoding
from rewardlab.tasks.gym.fact_recorder import FactRecorder, Values, batch_of
from rewardlab.tasks.level_seeds import EVALUATION_LEVELS, LevelSeeds
from rewardlab.tasks.policy import DecisionCache, Policy, sample_actions
from rewardlab.tasks.task import Environments, Rollout

_SEEDS = 2**31  # many environments hand their seed to a generator that takes only 32 bits


class Adaptation(NamedTuple):
    """What the adapter needs in order to step any copy of one environment."""

    name: str
    encoding: Encoding
    limit: int | None
    limit_varies: bool  # whether each level sets a limit of its own


class AdaptedEnv:
    """One environment, with its current observation."""

    def __init__(self, adaptation: Adaptation, env: Any) -> None:
        self.env = env
        self.recorder = FactRecorder(env, adaptation.limit)
        self._adaptation = adaptation

    def reset(self, seed: int | None, options: dict[str, Any] | None = None) -> None:
        # BabyAI prints each level that it rejects.
        is_babyai = type(self.env.unwrapped).__module__.startswith("minigrid.")
        with blaming(self._adaptation.name), redirect_stdout(None) if is_babyai else nullcontext():
            given = {} if options is None else {"options": options}
            self.observation, self.info = self.env.reset(seed=seed, **given)
            # MiniGrid's reward and its own time limit both read this, and BabyAI sets it anew.
            if isinstance(self.env.unwrapped, MiniGridEnv) and not self._adaptation.limit_varies:
                self.env.unwrapped.max_steps = self._adaptation.limit
            self.packed = self._adaptation.encoding.pack(self.observation)
            self.recorder.reset(self.observation, self.info)

    def step(self, action: Any) -> tuple[Values, Values]:
        """Take a step, and return the facts before and after it."""
        try:
            result = self.env.step(action)
            self.observation, self.info = result[0], result[-1]
            self.packed = self._adaptation.encoding.pack(self.observation)
            return self.recorder.step(action, result)
        except FAULTS as error:
            raise blame(self._adaptation.name, error) from error


class GymEnvironments(Environments):
    """Copies of a real environment.

    It resets them itself, so no step is spent on that and a last observation is the true one.
    """

    def __init__(
        self,
        encoding: Encoding,
        fact_names: list[str],
        envs: list[AdaptedEnv],
        rng: np.random.Generator,
        num_steps: int,
        levels: LevelSeeds,
        one_episode: bool,
    ) -> None:
        self._encoding, self._fact_names = encoding, fact_names
        self._envs, self._num_steps = envs, num_steps
        self._levels, self._one_episode = levels, one_episode
        self._action_rng, self._level_rng = rng.spawn(2)
        self._final: dict[int, tuple[Values, Values]] = {}
        self._episodes: dict[int, tuple[int, list[Any]]] = {}  # each one's seed, and its actions
        self._states = np.zeros((len(envs), 0))  # the policy's
        self.abandon_episodes()

    def abandon_episodes(self) -> None:
        self._between_episodes = set(range(len(self._envs)))

    def state(self) -> dict[str, Any]:
        """Return each running episode's seed and actions.

        An environment could be loaded only by running code, so its episode is played again.
        """
        return {
            "episodes": {
                env: (seed, np.array(taken)) for env, (seed, taken) in self._episodes.items()
            },
            "between": sorted(self._between_episodes),
            "generators": [rng.bit_generator.state for rng in (self._action_rng, self._level_rng)],
            "states": self._states,
            "digest": self._digest(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        for env, (seed, taken) in state["episodes"].items():
            self._episodes[env] = seed, list(taken)
            self._envs[env].reset(seed)
            has_ended = False
            for action in taken:
                if has_ended:
                    raise CannotResume
                _, after = self._envs[env].step(self._encoding.to_action(action))
                has_ended = bool(after["terminated"] or after["timeout"])
        if state["digest"] is None or state["digest"] != self._digest():
            raise CannotResume
        self._between_episodes, self._states = set(state["between"]), state["states"]
        self._action_rng.bit_generator.state, self._level_rng.bit_generator.state = state[
            "generators"
        ]

    def _digest(self) -> str | None:
        envs = [self._envs[env] for env in sorted(self._episodes)]
        kinds = [type(self._envs[0].env.unwrapped)]
        return state_digest([(each.env, each.packed) for each in envs], kinds)

    def _level_seed(self) -> int:
        seed = self._levels.first + int(self._level_rng.integers(self._levels.count))
        return seed % _SEEDS + _SEEDS * (seed >= EVALUATION_LEVELS.first)

    def rollout(self, policy: Policy) -> Rollout:
        encoding, envs, layout = self._encoding, self._envs, self._encoding.layout
        shape = (len(envs), self._num_steps)
        distinct: dict[bytes, int] = {}
        unanswered: list[bytes] = []
        cache = DecisionCache(layout, 2 * shape[0] * shape[1], policy.state_size)
        if self._states.shape[1] != policy.state_size:
            self._states = np.zeros((len(envs), policy.state_size))
        states = self._states

        def number(env: int) -> int:
            key = envs[env].packed + states[env].tobytes() if states.size else envs[env].packed
            if key not in distinct:
                distinct[key] = len(distinct)
                unanswered.append(key)
            return distinct[key]

        def answer() -> None:
            if unanswered:
                rows = np.frombuffer(b"".join(unanswered), np.uint8).reshape(len(unanswered), -1)
                cache.answer(policy, rows)
                unanswered.clear()

        seen, reached = np.zeros(shape, np.int32), np.zeros(shape, np.int32)
        each = (layout.num_actions,) if layout.continuous else ()
        actions = np.zeros(shape + each, np.float32 if layout.continuous else np.int32)
        steps: list[list[tuple[Values, Values]]] = [[] for _ in envs]
        for now in range(self._num_steps):
            for env in sorted(self._between_episodes):
                self._episodes[env] = (seed := self._level_seed()), []
                envs[env].reset(seed)
                states[env] = 0
            self._between_episodes.clear()
            active = [env for env in range(len(envs)) if env not in self._final]
            if not active:
                break
            seen[active, now] = [number(env) for env in active]
            answer()
            chosen = sample_actions(
                layout, cache.distributions[seen[active, now]], self._action_rng
            )
            if states.size:
                states[active] = cache.next_states[seen[active, now]]
            actions[active, now] = chosen
            for env, action in zip(active, chosen, strict=True):
                self._episodes[env][1].append(action)
                steps[env].append(taken := envs[env].step(encoding.to_action(action)))
                reached[env, now] = number(env)
                if not (taken[1]["terminated"] or taken[1]["timeout"]):
                    continue
                if self._one_episode:
                    self._final[env] = taken
                else:
                    self._between_episodes.add(env)
        answer()
        for env, last in self._final.items():
            steps[env] += [last] * (self._num_steps - len(steps[env]))
        before, after = ([[pair[side] for pair in row] for row in steps] for side in range(2))
        keys = np.frombuffer(b"".join(distinct), np.uint8).reshape(len(distinct), -1)
        batch = batch_of(self._fact_names, before, after)
        return Rollout(batch, *cache.answered(keys), seen, reached, actions)
