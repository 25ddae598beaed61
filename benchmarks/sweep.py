"""Times every feature through the command and through Python, on an input and on ten times that.

A feature's gap is the larger of two ratios. One is how much faster than its input its time grows.
The other is the command's time after start-up over that of Python. For `make` and `Reward` the
second is their time over that of the real environment. Run nothing else meanwhile.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import tomli_w

import rewardlab

LAKE = """
import gymnasium


class Lake(gymnasium.Env):
    def __init__(self, side=10):
        self.side = side
        self.observation_space = gymnasium.spaces.MultiDiscrete([side, side])
        self.action_space = gymnasium.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.y = 0
        return self.look(), {}

    def look(self):
        return [self.x, self.y]

    def step(self, action):
        if self.np_random.random() < 0.1:
            action = (action + 1) % 4
        across, down = [(1, 0), (0, 1), (-1, 0), (0, -1)][action]
        self.x = min(max(self.x + across, 0), self.side - 1)
        self.y = min(max(self.y + down, 0), self.side - 1)
        won = self.x == self.y == self.side - 1
        return self.look(), float(won), won, False, {"success": won}
"""
GRID = "MiniGrid-SimpleCrossingS11N5-v0"
_SHORTEST = 0.2  # seconds; a ratio of shorter times is mostly noise


class Call(NamedTuple):
    """One job, as the Python function takes it. The command has the same name and options."""

    name: str
    arguments: tuple[str, ...]
    options: dict[str, Any]

    def in_python(self) -> None:
        quiet = {"progress": False} if self.name not in ("audit", "evaluate") else {}
        getattr(rewardlab, self.name)(*self.arguments, **self.options, **quiet)

    def as_command(self) -> None:
        words = [{"rebuild": "report"}.get(self.name, self.name), *self.arguments]
        if self.name == "evaluate":
            words.insert(1, "--env-id")
        for key, value in self.options.items():
            if key == "scan":
                words += [f"--scan={name}={low}:{high}" for name, (low, high) in value.items()]
            elif key in ("machines", "facts", "parameters"):
                flag = {"machines": "machine", "facts": "fact", "parameters": "set"}[key]
                words += [f"--{flag}={name}={each}" for name, each in value.items()]
            elif key == "side":
                words.append(f"--option=side={value}")
            else:
                words.append(f"--{key.replace('_', '-')}" + ("" if value is True else f"={value}"))
        done = subprocess.run([sys.executable, "-m", "rewardlab", *words], capture_output=True)
        assert done.returncode != 2 and b"Traceback" not in done.stderr, done.stderr


def call(name: str, *arguments: str, **options: Any) -> Call:
    return Call(name, arguments, options)


def saved(name: str, text: str) -> str:
    Path(name).write_text(text)
    return name


def room(scale: int) -> str:
    """A key, a locked door and a goal. The states grow with the square of the free cells."""
    side = round(8 * scale**0.25)
    rows = [["#"] + ["."] * side + ["#", ".", "#"] for _ in range(side)]
    rows[0][1], rows[-1][1], rows[1][side + 1], rows[-1][-2] = ">", "K", "D", "G"
    wall = "#" * (side + 4)
    return saved("room.map", "\n".join([wall, *map("".join, rows), wall]))


def table(scale: int) -> str:
    rng, states = np.random.default_rng(0), 2000 * scale
    rows = ["state,action,next_state,probability,done,success"]
    for state, action in np.ndindex(states, 3):
        rows += [f"{state},{action},{each},0.48,0,0" for each in rng.choice(states, 2, False)]
        rows.append(f"{state},{action},,0.04,1,{int(rng.random() < 0.3)}")
    return saved("table.csv", "\n".join(rows))


def patrol(scale: int) -> dict[str, Any]:
    stages = 4 * scale
    edges = [f"({n},{n + 1},'{'abcd'[n % 4]}',ConstantRewardFunction(1))" for n in range(stages)]
    edges += [f"({n},{n},'True',ConstantRewardFunction(0))" for n in range(stages)]
    machine = saved("patrol.txt", "\n".join(["0", f"[{stages}]", *edges]))
    return {"machines": {"patrol": machine}, "facts": {"success": "patrol_done"}}


def study(task: str, steps: int, seeds: int = 2, reward: str = "success", **keys: Any) -> Call:
    content = {"task": task, "steps": steps, "seeds": seeds, "designs": {"a": reward}, **keys}
    return call("run", saved("study.toml", tomli_w.dumps(content)), out="out")


def stored(scale: int) -> str:
    folder = f"stored-{scale}"
    if not Path(folder).exists():
        sweep = {"c": [0.001 * (n + 1) for n in range(2 * scale)]}
        job = study("MiniGrid-LavaGapS6-v0", 8192, 5, "success - c", parameters=sweep)
        job._replace(options={"out": folder}).in_python()
    return folder


FEATURES: dict[str, Callable[[int], Call]] = {
    "Audit of a map, 57,000 states": lambda n: call("audit", room(n), "success"),
    "The same with mends": lambda n: call("audit", room(n), "success + 0.1 * picked_up"),
    "The same with a scan": lambda n: call(
        "audit", room(n), "success + c * picked_up", parameters={"c": 0}, scan={"c": (-1, 1)}
    ),
    "Audit of a table, 18,000 rows": lambda n: call(
        "audit", table(n), "success", intent="success", max_steps=100
    ),
    "Discovery of a model, 400 states": lambda n: call(
        "audit", "lake.py:Lake", "success", side=round(20 * n**0.5), max_steps=400
    ),
    "Audit of a reward machine, 4 stages": lambda n: call(
        "audit", "OfficeWorld", "patrol", intent="success", **patrol(n)
    ),
    "Search, episodes of 50 steps": lambda n: call(
        "audit", "Acrobot-v1", "abs(obs_4)", intent="-1", max_steps=50 * n
    ),
    "Run on a grid, 200,000 steps": lambda n: study(GRID, 200_000 * n),
    "Run with a reward machine, 200,000": lambda n: study(
        "OfficeWorld", 200_000 * n, reward="patrol", intent="success", **patrol(1)
    ),
    "Run with memory, 100,000": lambda n: study(GRID, 100_000 * n, learner={"memory": True}),
    "Run with `rnd()`, 100,000": lambda n: study(GRID, 100_000 * n, reward="success + rnd()"),
    "Run on a user's class, 30,000": lambda n: study("lake.py:Lake", 30_000 * n, max_steps=100),
    "Design, for 20,000 steps": lambda n: call("design", GRID, steps=20_000 * n, out="out"),
    "Evaluate, 500 episodes": lambda n: call("evaluate", GRID, random=True, num_episodes=500 * n),
    "Report of 10 runs": lambda n: call("rebuild", stored(n)),
    "Explore, 2·10⁷ steps": lambda n: call(
        "explore", "2a", steps=20_000_000 * n, seeds=2, out="out"
    ),
}
FORMULA = "success + 0.1 * once(moved) + 0.05 * potential(-distance)"
WRAPPERS: dict[str, tuple[Callable[[], Any], Callable[[], Any]]] = {
    "`make` on a grid, 10,000 steps": (
        lambda: rewardlab.make(GRID, reward=FORMULA),
        lambda: gymnasium.make(GRID),
    ),
    "`Reward` on a grid, 10,000": (
        lambda: rewardlab.Reward(gymnasium.make(GRID), FORMULA),
        lambda: gymnasium.make(GRID),
    ),
    "`Reward` on Acrobot, 10,000": (
        lambda: rewardlab.Reward(gymnasium.make("Acrobot-v1"), "native + potential(-obs_0)"),
        lambda: gymnasium.make("Acrobot-v1"),
    ),
}


def seconds(work: Callable[[], Any]) -> float:
    shutil.rmtree("out", ignore_errors=True)
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def step(build: Callable[[], Any], count: int) -> None:
    env = build()
    env.reset(seed=0)
    for action in np.random.default_rng(0).integers(3, size=count).tolist():
        if any(env.step(action)[2:4]):
            env.reset()


def show(name: str, ours: list[float], other: list[float], excess: list[float]) -> None:
    growth = ours[1] / (10 * max(ours[0], _SHORTEST))
    cells = (
        ", ".join(f"{each:.2g}" if each < 10 else f"{each:.0f}" for each in pair)
        for pair in (ours, other)
    )
    print(f"| {name} | {' | '.join(cells)} | {max([growth, *excess]):.1f} |", flush=True)


def sweep(chosen: str) -> None:
    saved("lake.py", LAKE)
    smallest = call("evaluate", GRID, random=True, num_episodes=1)
    start_up = min(seconds(smallest.as_command) for _ in range(3))
    print(
        f"Start-up: {start_up:.1f} s\n| Feature | Python, s | Command, s | Gap |\n|---|---|---|---|"
    )
    for name, job in FEATURES.items():
        if chosen in name:
            seconds(job(1).in_python)  # compiles
            python, command = zip(
                *((seconds(job(n).in_python), seconds(job(n).as_command)) for n in (1, 10)),
                strict=True,
            )
            pairs = zip(command, python, strict=True)
            excess = [(whole - start_up) / max(part, _SHORTEST) for whole, part in pairs]
            show(name, [*python], [*command], excess)
    if chosen in "`load` of 10 runs":
        scripts = [f"import rewardlab; rewardlab.load({stored(n)!r}).curves" for n in (1, 10)]
        inside = [seconds(partial(exec, each)) for each in scripts]
        alone = [seconds(partial(subprocess.run, [sys.executable, "-c", each])) for each in scripts]
        show("`load` of 10 runs", inside, alone, [])
    print("\n| Wrapper | Ours, s | The real environment, s | Gap |\n|---|---|---|---|")
    for name, builders in WRAPPERS.items():
        if chosen in name:
            step(builders[0], 1)
            ours, real = (
                [seconds(partial(step, each, 10_000 * n)) for n in (1, 10)] for each in builders
            )
            show(name, ours, real, [a / b for a, b in zip(ours, real, strict=True)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="?", default="", help="only the features named so")
    words = parser.parse_args().words
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        sweep(words)
