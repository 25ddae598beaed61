"""Damage is named, stopped work is kept, environments are closed, and no wait is silent."""

import os
import shutil
import signal
import socket
import struct
import subprocess
import sys
from pathlib import Path

import filelock
import psutil
import pytest
import slow_study as slow
from tensorboardX.proto.event_pb2 import Event

import rewardlab
from rewardlab.api.run import prepare
from rewardlab.study.execution import runner
from rewardlab.study.storage import checkpoints
from rewardlab.study.storage.store import Store, checkpoint_name
from rewardlab.study.storage.versions import claim

STORED = Path(__file__).parents[1] / "stored" / "0.4"
REWARDLAB = [sys.executable, "-m", "rewardlab"]
TINY = {"seeds": 1, "steps": 64, "learner": {"num_envs": 2, "num_steps": 16}}
TINY |= {"evaluations": {"episodes": 3}}
HOLDER = """
import ctypes, os, pathlib, uuid
import gymnasium
from minigrid.envs import EmptyEnv

class Holding:
    def __init__(self):
        super().__init__()
        self.file = pathlib.Path(__file__).with_name(f"{uuid.uuid4().hex}.open")
        self.file.touch()

    def close(self):
        self.file.unlink(missing_ok=True)

class Plain(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, 1.0, True, False, {}

class Holder(Holding, Plain): pass
class Grid(Holding, EmptyEnv): pass

class Frozen(Plain):
    def step(self, action):
        if "REWARDLAB_COMMAND" in os.environ:
            pathlib.Path("frozen").write_text(str(os.getpid()))
            ctypes.PyDLL(None).sleep(600)  # which keeps the GIL
        return super().step(action)
"""


def without_last_line(path):
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))


@pytest.mark.parametrize("name", ["curves.csv", "evaluations.csv", "terms.csv"])
def test_a_cut_table_of_release_0_4_is_named(name, write, command):
    shutil.copytree(STORED / "table", "out")
    without_last_line(next(Path("out").glob(f"runs/*/seed-2/{name}")))
    status, _, error = command("report", "out")
    assert status == 2 and f"seed-2/{name}: it is damaged" in error


def test_an_edited_task_table_is_named(write, command):
    shutil.copytree(STORED / "table", "out")
    (path,) = Path("out/tables").iterdir()
    path.write_text(path.read_text().replace("0.981", "0.9810"))
    status, _, error = command("report", "out")
    assert status == 2 and f"{path}: it is damaged" in error


def test_any_change_to_a_stored_run_is_named(write):
    rewardlab.run(TINY | {"task": "bicycle", "designs": {"a": "success"}}, out="out")
    for path in Path("out").glob("runs/*/*/[!r]*"):
        whole = path.read_bytes()
        path.write_bytes(whole[:-2] + bytes([whole[-2] ^ 1]) + whole[-1:])
        with pytest.raises(rewardlab.InputError, match=f"{path.name}: it is damaged"):
            rewardlab.rebuild("out")
        path.write_bytes(whole)


def test_another_study_or_version_leaves_a_stopped_run_alone(write):
    study = TINY | {"task": "bicycle", "designs": {"a": "success"}}
    (run,) = prepare(study, None)[0].runs
    with claim(Store(Path("out")), [run], {"name": "study"}):
        saved = write(f"out/checkpoints/{checkpoint_name(run)}.checkpoint", "hours of work")
    with pytest.raises(rewardlab.InputError, match="holds a different study"):
        rewardlab.run(study | {"task": "boat-race"}, out="out")
    assert not rewardlab.run(study | {"designs": {"b": "success"}}, out="out").unfinished
    assert saved.read_text() == "hours of work"


def test_a_folder_with_only_a_file_managers_litter_is_empty(write):
    write("out/.DS_Store", "")
    write("out/Thumbs.db", "")
    assert rewardlab.run(TINY | {"task": "bicycle", "designs": {"a": "0"}}, out="out").outcomes


def logged_steps(folder):
    """As TensorBoard reads them: a new session discards the points from its step on."""
    steps = []
    for path in sorted(folder.rglob("events.*")):
        data = path.read_bytes()
        while data:
            (size,) = struct.unpack("<Q", data[:8])
            event, data = Event.FromString(data[12 : 12 + size]), data[16 + size :]
            if event.HasField("session_log"):
                steps = [step for step in steps if step < event.step]
            steps += [event.step for each in event.summary.value if each.tag == "timestep"]
    return steps


def test_train_carries_on_under_its_default_name_and_loses_no_point(tmp_path):
    slow.prepare(tmp_path)
    arguments = [*REWARDLAB, "train", "--env-id", "MiniGrid-Empty-5x5-v0", "--tensorboard"]
    arguments += ["--intent", "own.py:slow", "--num-envs", "8", "--num-steps", "33"]
    arguments += ["--total-timesteps", str(264 * 100)]
    first = subprocess.Popen(arguments, cwd=tmp_path, stderr=subprocess.DEVNULL)
    slow.wait_for(lambda: list(tmp_path.rglob("*.checkpoint")))
    first.send_signal(signal.SIGINT)
    assert first.wait() == 3
    (tmp_path / "slowly").unlink()
    assert subprocess.run(arguments, cwd=tmp_path, capture_output=True).returncode == 0
    (run,) = tmp_path.rglob("run.json")
    assert "resumed_at" in run.read_text() and len(list(tmp_path.rglob("study.json"))) == 1
    assert logged_steps(tmp_path) == [264 * update for update in range(1, 101)]


@pytest.mark.parametrize("kind", ["Holder", "Grid"])
def test_every_environment_is_closed(kind, write, command):
    write("own.py", HOLDER)
    task = f"own.py:{kind}"
    study = TINY | {"task": task, "max_steps": 5, "seeds": 2, "designs": {"a": "native"}}
    assert not rewardlab.run(study, out="out").unfinished
    rewardlab.audit(task, "native", max_steps=5)
    assert command("evaluate", "--env-id", task, "--random", "--max-steps", "5")[0] == 0
    with rewardlab.make(task, max_steps=5) as env:
        env.reset()
        assert len(list(Path().glob("*.open"))) == 1
    assert not list(Path().glob("*.open"))


def test_wandb_is_not_told_the_machine(write, monkeypatch, tmp_path):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_CACHE_DIR", str(tmp_path / "cache"))
    rewardlab.run(TINY | {"task": "bicycle", "designs": {"a": "success"}}, out="out", wandb=True)
    (log,) = Path("out").rglob("*.wandb")
    from wandb.proto.wandb_internal_pb2 import Record

    data, hosts = log.read_bytes()[7:], []
    while data:
        size = int.from_bytes(data[4:6], "little")
        record, data = Record.FromString(data[7 : 7 + size]), data[7 + size :]
        hosts += [record.run.host] if record.HasField("run") else []
    assert hosts and socket.gethostname() not in hosts
    assert str(tmp_path).encode() not in log.read_bytes()


def test_wandbs_mode_reaches_workers_that_inherit_nothing(monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_API_KEY", "secret")
    environment = runner.worker_environment()
    assert environment["WANDB_MODE"] == "offline" and "WANDB_API_KEY" not in environment


def test_a_lock_that_is_never_released_is_named(write, monkeypatch, capsys):
    (run,) = prepare(TINY | {"task": "bicycle", "designs": {"a": "0"}}, None)[0].runs
    write("out/study.json", "{}")
    monkeypatch.setattr(checkpoints, "SECONDS_FOR_A_LOCK", 0)
    with (
        filelock.FileLock(f"out/checkpoints/{checkpoint_name(run)}.lock"),
        pytest.raises(rewardlab.InputError, match=r"seed-1\.lock is held"),
        checkpoints.holding(Store(Path("out")), run),
    ):
        pass
    assert "waits for another process" in capsys.readouterr().err


def test_a_study_without_progress_says_so(write, monkeypatch, capsys):
    monkeypatch.setattr(runner, "_SECONDS_OF_SILENCE", 0.01)
    rewardlab.run(TINY | {"task": "bicycle", "designs": {"a": "0"}}, out="out")
    assert "No run has made progress" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform != "linux", reason="it takes Linux's signals")
def test_a_worker_that_is_stuck_in_c_ends_with_its_parent(write):
    write("own.py", HOLDER)
    write("s.toml", 'task = "own.py:Frozen"\nmax_steps = 5\nseeds = 1\ndesigns.a = "native"')
    parent = subprocess.Popen([*REWARDLAB, "run", "s.toml"], stderr=subprocess.DEVNULL)
    pid = slow.wait_for(lambda: Path("frozen").exists() and Path("frozen").read_text())
    worker = psutil.Process(int(pid))
    parent.kill()
    parent.wait()
    slow.wait_for(lambda: not slow.is_running(worker), 30)


def test_ctrl_c_while_workers_start_gives_one_line(write):
    write("s.toml", 'task = "bicycle"\nseeds = 2\nsteps = 1_000_000_000\ndesigns.a = "success"')
    parent = subprocess.Popen(
        [*REWARDLAB, "run", "s.toml"], stderr=subprocess.PIPE, text=True, start_new_session=True
    )

    def is_starting():
        workers = psutil.Process(parent.pid).children()
        return any(map(slow.is_worker, workers))

    slow.wait_for(is_starting)
    os.killpg(parent.pid, signal.SIGINT)
    error = parent.communicate()[1]
    assert (parent.returncode, "Traceback" in error, "Fatal" in error) == (3, False, False)
