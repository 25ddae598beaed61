"""`Reward`, `make` and a training rollout must pay each step what the formula says."""

from pathlib import Path
from random import Random
from typing import Any
from unittest.mock import patch

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode

import rewardlab
from generated.cases import Case
from generated.checks.comparing import Paid, as_paid, assert_same_episodes, is_close
from generated.checks.recording import Recording, recorded
from generated.styles.reports import INFOS
from rewardlab.api.run import prepare
from rewardlab.core.usercode import using
from rewardlab.learn import trainer as training

_STEPS, _COPIES = 48, 3


def reward(case: Case, folder: Path) -> None:
    with recorded(case, folder) as recording:
        env = _limited(case, recording)
        _assert_pays(case, recording, [_play(case, recording, _rewarded(case, env))])


def vector_reward(case: Case, folder: Path) -> None:
    with recorded(case, folder) as recording:
        envs = recording.module.make_vector(_COPIES, lambda: _limited(case, recording))
        _assert_pays(case, recording, _play_vector(case, _rewarded(case, envs)))


def make(case: Case, folder: Path) -> None:
    with recorded(case, folder) as recording:
        options = case.reward_options() | case.task_options()
        env = rewardlab.make(recording.module.make_env, case.reward, **options)
        _assert_pays(case, recording, [_play(case, recording, env)])


def rollout(case: Case, folder: Path, builder: str) -> None:
    """Compare what the trainer hands to its update, over two rollouts."""
    copies: list[list[Paid]] = []
    experience_of = training.experience_of

    def watching(rollout: Any, rewards: np.ndarray, *others: Any) -> Any:
        batch = rollout.batch
        copies.extend([] for _ in range(len(rewards) - len(copies)))
        columns = rollout.actions, rewards, batch.terminated, batch.timeout
        for place in zip(*np.nonzero(~batch.is_idle), strict=True):
            copies[place[0]].append(Paid.of(*(column[place] for column in columns)))
        return experience_of(rollout, rewards, *others)

    with recorded(case, folder) as recording:
        study = case.study(getattr(recording.module, builder), num_envs=4, num_steps=16)
        study |= {"steps": 128, "evaluations": {"count": 1, "episodes": 2}}
        plan, sources = prepare(study, [case.seed])
        with using(sources), patch.object(training, "experience_of", watching):
            (run,) = plan.runs
            problem = run.problem(list(plan.tasks.values()))
            trainer = training.Trainer(problem, run.learner, run.evaluations, run.seed)
            recording.episodes.clear()
            experiences = trainer.experiences()
            next(experiences), next(experiences)
    known = [as_paid(played.steps(case.rules)) for played in recording.episodes]
    assert_same_episodes(copies, known)


def _limited(case: Case, recording: Recording) -> gymnasium.Env:
    """`Reward` has no `max_steps`, so its user adds the limit."""
    env = recording.module.make_env()
    is_limited = case.style.limit != "max_steps"
    return env if is_limited else gymnasium.wrappers.TimeLimit(env, case.world.limit)


def _rewarded(case: Case, env: Any) -> Any:
    facts = case.task_options().get("facts", ())
    if case.problem.endings and (rare := INFOS[case.style.info].rare):
        facts = {name: name for name in rare} | facts
    return rewardlab.Reward(env, case.reward, facts=facts, **case.reward_options())


def _assert_pays(case: Case, recording: Recording, copies: list[list[Paid]]) -> None:
    settles = case.problem.rule == "deadline" and "potential" in case.problem.reward
    known = [as_paid(played.steps(case.rules), settles) for played in recording.episodes]
    assert_same_episodes(copies, known)


def _play(case: Case, recording: Recording, env: gymnasium.Env) -> list[Paid]:
    rng, steps = Random(case.seed), []
    recording.episodes.clear()
    with env:
        env.reset(seed=case.seed)
        for action in rng.choices([0, *case.world.actions], k=_STEPS):
            _, paid, terminated, truncated, info = env.step(action)
            if "reward_terms" in info:
                assert is_close(sum(info["reward_terms"].values()), paid), "the terms' sum differs"
            steps.append(Paid.of(action, paid, terminated, truncated))
            if steps[-1].ending:
                env.reset()
    return steps


def _play_vector(case: Case, envs: gymnasium.vector.VectorEnv) -> list[list[Paid]]:
    rng, copies = Random(case.seed), [[] for _ in range(_COPIES)]
    mode = envs.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
    envs.reset(seed=case.seed)
    ended = np.zeros(_COPIES, bool)
    for _ in range(_STEPS // 2):
        actions = np.array(rng.choices([0, *case.world.actions], k=_COPIES))
        _, paid, terminated, truncated, _ = envs.step(actions)
        for copy, steps in enumerate(copies):
            step = Paid.of(actions[copy], paid[copy], terminated[copy], truncated[copy])
            if mode == AutoresetMode.NEXT_STEP and ended[copy]:
                assert not (step.reward or step.ending), f"the step that resets gave {step}"
            else:
                steps.append(step)
        ended = terminated | truncated
        if mode == AutoresetMode.DISABLED and ended.any():
            envs.reset(options={"reset_mask": ended})
    envs.close()
    return copies
