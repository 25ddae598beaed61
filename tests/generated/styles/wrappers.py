"""Wrappers, and ways to run many copies. `value` builds on `env`, or on `make` and `num_envs`."""

from generated.styles.snippet import Snippet

WRAPPERS = {
    "RecordEpisodeStatistics": Snippet(value="gym.wrappers.RecordEpisodeStatistics(env)"),
    "OrderEnforcing": Snippet(value="gym.wrappers.OrderEnforcing(env)"),
    "FlattenObservation": Snippet(value="gym.wrappers.FlattenObservation(env)"),
    "FrameStackObservation": Snippet(
        value="gym.wrappers.FrameStackObservation(gym.wrappers.FlattenObservation(env), 2)"
    ),
    "NormalizeObservation": Snippet(
        value="gym.wrappers.NormalizeObservation(gym.wrappers.FlattenObservation(env))"
    ),
    "TransformReward": Snippet(value="gym.wrappers.TransformReward(env, lambda paid: 2 * paid)"),
    "ActionWrapper": Snippet(
        top="""
            class Mirrored(gym.ActionWrapper):
                def action(self, action):
                    return self.action_space.n - 1 - action""",
        value="Mirrored(env)",
    ),
    "monitor": Snippet(
        top="""
            class Monitor(gym.Wrapper):
                def __init__(self, env):
                    super().__init__(env)
                    self.returns = []

                def reset(self, **options):
                    self.rewards = []
                    return self.env.reset(**options)

                def step(self, action):
                    observation, reward, terminated, truncated, info = self.env.step(action)
                    self.rewards.append(reward)
                    if terminated or truncated:
                        self.returns.append(sum(self.rewards))
                    return observation, reward, terminated, truncated, info""",
        value="Monitor(env)",
    ),
}
RESHAPING = {"FrameStackObservation", "NormalizeObservation"}  # `obs_0` is then not the cell

_BATCH = """
    class Batch(gym.vector.VectorEnv):
        METADATA

        def __init__(self, make, num_envs):
            self.num_envs, self.copies = num_envs, [make() for _ in range(num_envs)]
            self.single_observation_space = self.copies[0].observation_space
            self.single_action_space = self.copies[0].action_space
            batch_space = gym.vector.utils.batch_space
            self.observation_space = batch_space(self.single_observation_space, num_envs)
            self.action_space = batch_space(self.single_action_space, num_envs)

        def _stack(self, observations):
            space, utils = self.single_observation_space, gym.vector.utils
            out = utils.create_empty_array(space, self.num_envs)
            return utils.concatenate(space, observations, out)

        def _columns(self, infos):
            columns = {}
            for key in dict.fromkeys(key for info in infos for key in info):
                entry = next(info[key] for info in infos if key in info)
                if isinstance(entry, dict):
                    columns[key] = self._columns([info.get(key, {}) for info in infos])
                elif isinstance(entry, (int, float, np.number, np.bool_)):
                    columns[key] = np.array([info.get(key, 0) for info in infos], dtype=float)
                    if not all(key in info for info in infos):
                        columns[f"_{key}"] = np.array([key in info for info in infos])
            return columns

        def reset(self, *, seed=None, options=None):
            seeds = [None if seed is None else seed + i for i in range(self.num_envs)]
            observations, infos = zip(*(env.reset(seed=s) for env, s in zip(self.copies, seeds)))
            self.done = np.zeros(self.num_envs, dtype=bool)
            return self._stack(observations), self._columns(infos)

        def step(self, actions):
            results = []
            for env, action, done in zip(self.copies, actions, self.done):
                if done:
                    observation, info = env.reset()
                    results.append((observation, 0.0, False, False, info))
                else:
                    results.append(env.step(action))
            observations, *numbers, infos = zip(*results)
            rewards, terminated, truncated = map(np.array, numbers)
            self.done = terminated | truncated
            return self._stack(observations), rewards, terminated, truncated, self._columns(infos)

        def close_extras(self, **options):
            for env in self.copies:
                env.close()"""


def _sync(mode: str) -> Snippet:
    mode = f"gym.vector.AutoresetMode.{mode}"
    return Snippet(value=f"gym.vector.SyncVectorEnv([make] * num_envs, autoreset_mode={mode})")


def _by_hand(metadata: str) -> Snippet:
    top = _BATCH.replace("METADATA", f"metadata = {metadata}")
    return Snippet(top=top, value="Batch(make, num_envs)")


VECTORS = {
    "next step": _sync("NEXT_STEP"),
    "same step": _sync("SAME_STEP"),
    "disabled": _sync("DISABLED"),
    "by hand": _by_hand("{'autoreset_mode': gym.vector.AutoresetMode.NEXT_STEP}"),
    "by hand, with no mode": _by_hand("{}"),
}
