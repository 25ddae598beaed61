"""A study that trains slowly for as long as a file exists, so that tests can disturb it."""

import json
import subprocess
import sys
import time

import psutil

INTENT = """
import time
from pathlib import Path

def slow(success):
    if success.size == 8 * 33 and Path(__file__).with_name("slowly").exists():
        time.sleep(0.4)
    return success
"""
STUDY = """
task = "MiniGrid-DoorKey-5x5-v0"
intent = "own.py:slow"
seeds = 2
steps = 105_600
[designs.everything]
reward = "success + linear(0.1, 0) * once(picked_up) + 0.01 * counts()"
curriculum = ["MiniGrid-Empty-5x5-v0"]
advance_steps = [1000]
[learner]
num_envs = 8
num_steps = 33
[evaluations]
episodes = 10
"""
TABLES = ("curves.csv", "evaluations.csv", "terms.csv")


def prepare(folder, slowly=True):
    (folder / "own.py").write_text(INTENT)
    (folder / "study.toml").write_text(STUDY)
    if slowly:
        (folder / "slowly").touch()
    return folder


def start(folder, *options, under=(), **settings):
    command = [
        *under,
        sys.executable,
        "-m",
        "rewardlab",
        "run",
        "study.toml",
        "--out",
        "out",
        *options,
    ]
    with (folder / "log").open("a") as log:
        return subprocess.Popen(command, cwd=folder, stdout=log, stderr=log, **settings)


def wait_for(condition, seconds=300):
    end = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < end
        time.sleep(0.05)
    return result


def checkpoints(folder, command, count=2):
    def found():
        assert command.poll() is None, (folder / "log").read_text()
        paths = sorted(folder.glob("out/checkpoints/*.checkpoint"))
        return len(paths) >= count and paths

    return wait_for(found)


def is_running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def is_worker(process):
    """False for one that has just been killed, and is a zombie or gone."""
    try:
        return "popen_loky" in " ".join(process.cmdline())
    except psutil.NoSuchProcess:
        return False


def results(folder):
    agents = sorted(folder.glob("out/runs/*/*/agent.safetensors"))
    return [path.read_bytes() for path in (*(folder / "out" / name for name in TABLES), *agents)]


def resumptions(folder):
    paths = sorted(folder.glob("out/runs/*/*/run.json"))
    return [json.loads(path.read_text()).get("resumed_at", []) for path in paths]
