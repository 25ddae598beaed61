"""Whatever stops a study, the same command ends with the results of an undisturbed one."""

import json
import os
import signal
from pathlib import Path

import numpy as np
import psutil
import pytest
import slow_study as slow

import rewardlab
from rewardlab.api.run import prepare
from rewardlab.core.saved_state import from_bytes, to_bytes
from rewardlab.explorer.lives import new_life
from rewardlab.study.execution import worker
from rewardlab.study.execution.tracking import Tracking
from rewardlab.study.storage import checkpoints
from rewardlab.study.storage.store import Store
from rewardlab.study.storage.versions import claim

OWN = """
import gymnasium
import numpy as np

class Walk(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-9, 9, (1,))
    action_space = gymnasium.spaces.Discrete(2)
    ease = 0

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0.0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.place += action - 0.5 + self.np_random.normal()
        return np.float32([self.place]), self.place + self.ease, abs(self.place) > 4, False, {}

class Easing(Walk):
    def reset(self, seed=None, options=None):
        self.ease += 1
        return super().reset(seed)

class Counting(Walk):
    def reset(self, seed=None, options=None):
        Counting.ease += 1
        return super().reset(seed)

CALLS = []

def tiring(moved):
    CALLS.append(1)
    return moved / len(CALLS)

def noisy(moved):
    return moved * np.random.random(moved.shape)

def crashing(moved):
    if moved.size == 128:
        __import__("os").abort()
    return moved
"""
SMALL = {
    "steps": 1280,
    "learner": {"num_envs": 4, "num_steps": 32},
    "evaluations": {"episodes": 3, "count": 3},
}
GRID = "MiniGrid-DoorKey-5x5-v0"
STAGES = ["MiniGrid-Empty-5x5-v0", {"size": 6}]
MEMORY = {"learner": {"memory": True}}
CASES = {
    "subgoals": (GRID, "potential(-to_finish) + on_success(1, 0, 0.01) * once(picked_up)", {}),
    "curiosity": ("NoisyTV", "episode_counts() + prediction_error() + learning_progress()", {}),
    "curriculum": (GRID, "rnd()", {"curriculum": STAGES, "advance_steps": [300, 700]}),
    "refund": ({"id": GRID, "max_steps": 40}, "refund(counts())", {}),
    "dissertation": ("EnergyBoxes", "ate", {"learner": {"preset": "dissertation"}}),
    "table": ("boat-race", "success + target", {}),
    "room": ("Room-2b", "counts(cell_x, cell_y)", {}),
    "adapter": ("CartPole-v1", "native", {}),
    "continuous": ("Pendulum-v1", "native", {}),
    "babyai": ("BabyAI-GoToLocal-v0", "success + moved", {}),
    "own task": ({"id": "own.py:Walk", "max_steps": 9}, "native", {}),
    "memory": (
        GRID,
        "rnd() + ever(carrying)",
        {"curriculum": STAGES, "advance_steps": [300, 700], **MEMORY},
    ),
    "memory, adapted": ("CartPole-v1", "times(obs_2 > 0, 3)", MEMORY),
    "ending": ({"id": GRID, "facts": {"success": "times(moved, 3) == 3"}}, "success", {}),
    "ending, adapted": (
        {"id": "CartPole-v1", "facts": {"failure": "times(action, 4) == 4"}},
        "1",
        {},
    ),
    "global generator": (GRID, "own.py:noisy", {}),
}
REMEMBERING = {
    "between episodes": ({"id": "own.py:Easing", "max_steps": 9}, "native", {}),
    "in its class": ({"id": "own.py:Counting", "max_steps": 9}, "native", {}),
    "in a global": (GRID, "own.py:tiring", {}),
}


class Interruption(BaseException):
    pass


def train(case, folder, monkeypatch, stops, platform=None):
    """In this process, with a checkpoint after every update and an interruption at some."""
    task, reward, design = case
    plan, sources = prepare(
        SMALL | {"task": task, "designs": {"a": {"reward": reward, **design}}}, [1]
    )
    reached, store, stops = checkpoints.Checkpoint.reached, Store(Path(folder)), [*stops]

    def stopping(self, steps, state):
        self._due = 0
        reached(self, steps, state)
        if steps in stops:
            stops.remove(steps)
            raise Interruption

    with monkeypatch.context() as patch, claim(store, plan.runs, {"name": "s"}):
        patch.setattr(checkpoints.Checkpoint, "reached", stopping)
        while stops:
            with pytest.raises(Interruption):
                worker._train(
                    plan.runs, store.folder, worker.WorkerSetup(sources, Tracking()), platform
                )
        assert not worker._train(
            plan.runs, store.folder, worker.WorkerSetup(sources, Tracking()), platform
        )
    files = {path.name: path.read_bytes() for path in store.folder.glob("runs/*/*/*")}
    return json.loads(files.pop("run.json")).get("resumed_at"), files


@pytest.mark.parametrize("name", [*CASES, *REMEMBERING])
def test_a_run_resumes_bit_for_bit_or_else_starts_again(name, write, monkeypatch):
    write("own.py", OWN)
    case = (CASES | REMEMBERING)[name]
    _, straight = train(case, "straight", monkeypatch, [])
    resumed_at, stopped = train(case, "stopped", monkeypatch, [384, 512, 1024])
    assert stopped == straight
    assert resumed_at == ([384, 512, 1024] if name in CASES else None)


def test_a_seed_in_a_batch_resumes_with_its_own_moments(write, monkeypatch):
    _, straight = train(CASES["table"], "straight", monkeypatch, [], "cpu")
    assert train(CASES["table"], "stopped", monkeypatch, [512], "cpu") == ([512], straight)


@pytest.mark.parametrize(
    ("experiment", "variant"),
    [("2b", "curious"), ("key-door", "learning"), ("key-door", "q-lambda")],
)
def test_an_exploration_resumes_bit_for_bit(experiment, variant):
    straight, resumed, saved = *(new_life(experiment, variant, seed) for seed in (1, 2)), {}
    straight.live(
        10**6,
        lambda time: saved.update(
            {time: to_bytes((straight.parts, straight.notes))} if time == 450_000 else {}
        ),
    )
    resumed.parts, resumed.notes = from_bytes(saved[450_000])
    resumed.live(10**6)
    assert resumed.notes["rows"] == straight.notes["rows"]
    np.testing.assert_equal(*([each.by_tenth(), each.policy()] for each in (resumed, straight)))


def test_one_study_survives_every_disturbance_in_turn(tmp_path, undisturbed):
    folder = slow.prepare(tmp_path)

    def renewed(command):
        """Waits until both runs have saved since this was called."""
        paths = slow.checkpoints(folder, command)
        before = [path.stat().st_mtime_ns for path in paths]
        slow.wait_for(
            lambda: all(p.stat().st_mtime_ns > t for p, t in zip(paths, before, strict=True))
        )
        return paths

    def stop(command, how):
        children = psutil.Process(command.pid).children(recursive=True)
        how()
        status = command.wait(60)
        slow.wait_for(lambda: not any(map(slow.is_running, children)), 60)
        return status

    command = slow.start(folder, "--workers", "2", start_new_session=True)
    slow.checkpoints(folder, command)
    second = slow.start(folder)
    assert second.wait(120) == 2 and "another rewardlab command" in (folder / "log").read_text()
    assert stop(command, lambda: os.killpg(command.pid, signal.SIGINT)) == 3

    command = slow.start(folder, "--workers", "2")
    renewed(command)
    assert stop(command, command.kill) == -signal.SIGKILL

    full_disk = "sh", "-c", 'ulimit -f 40 && exec "$@"', "sh"
    (folder / "log").unlink()
    assert slow.start(folder, under=full_disk).wait(120) == 3
    log = (folder / "log").read_text()
    assert "File too large" in log and "Traceback" not in log

    damaged, _ = sorted(folder.glob("out/checkpoints/*.checkpoint"))
    content = bytearray(damaged.read_bytes())
    content[len(content) // 2] ^= 1
    damaged.write_bytes(content)
    command = slow.start(folder, "--workers", "2")
    slow.wait_for(lambda: "checkpoint is damaged" in (folder / "log").read_text())
    renewed(command)
    for child in psutil.Process(command.pid).children():
        if slow.is_worker(child):
            child.kill()
    (folder / "slowly").unlink()
    assert command.wait(300) == 0
    assert slow.results(folder) == undisturbed
    assert [len(each) for each in slow.resumptions(folder)] == [1, 3]
    assert not (folder / "out/checkpoints").exists()


def test_a_run_that_crashes_its_process_fails_alone(write):
    write("own.py", OWN)
    study = SMALL | {"task": GRID, "designs": {"bad": "own.py:crashing", "good": "moved"}}
    results = rewardlab.run(study, seeds=1, progress=False)
    ((label, cause),) = results.unfinished.items()
    assert label.startswith("bad") and "died 5 times" in cause
    assert [each.label for each in results.outcomes] == ["good"]
