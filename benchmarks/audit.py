"""Time and memory of `rewardlab audit`, beside a plain solver that steps the real MiniGrid.

Each audit is a whole process with its code already compiled. Needs Linux.
"""

import json
import os
import subprocess
import sys
import time

import gymnasium
import minigrid  # noqa: F401
import numpy as np
from minigrid.core.grid import Grid
from minigrid.core.world_object import WorldObj

TASK = "MiniGrid-DoorKey-8x8-v0"
FARMED = "success + 0.1 * picked_up"
SIZES = (12, 16, 21)


def audit(*arguments: str) -> tuple[dict, float, float]:
    """The result, seconds and peak megabytes."""
    started = time.perf_counter()
    command = [sys.executable, "-m", "rewardlab", "audit", *arguments, "--json"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE)
    result = json.loads(process.stdout.read())
    _, _, usage = os.wait4(process.pid, 0)
    return result, time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e6


def plain_value(gamma: float = 0.99) -> float:
    """The optimal return of `success` on level 0, by search and value iteration."""
    env = gymnasium.make(TASK).unwrapped
    env.reset(seed=0)
    env.gen_obs = lambda: None

    def snapshot() -> tuple:
        carried = env.carrying and env.carrying.encode()
        return env.grid.encode().tobytes(), tuple(map(int, env.agent_pos)), env.agent_dir, carried

    states, numbers, targets = [snapshot()], {snapshot(): 0}, []
    for cells, place, direction, carried in states:
        for action in range(env.action_space.n):
            env.grid, _ = Grid.decode(np.frombuffer(cells, np.uint8).reshape(env.width, -1, 3))
            env.agent_pos, env.agent_dir = place, direction
            env.carrying = carried and WorldObj.decode(*carried)
            won, state = env.step(action)[2], snapshot()
            if not won and numbers.setdefault(state, len(states)) == len(states):
                states.append(state)
            targets.append(-1 if won else numbers[state])
    target = np.reshape(targets, (len(states), -1))
    values, earlier = np.zeros(len(states)), None
    while not np.array_equal(values, earlier):
        values, earlier = np.where(target < 0, 1, gamma * values[target]).max(axis=1), values
    return values[0]


def show(label: str, *arguments: str) -> tuple[dict, float]:
    result, seconds, megabytes = audit(*arguments)
    line = f"{label}: {result['verdict']}, {seconds:.1f} s, {megabytes:.0f} MB"
    if transitions := result["coverage"]["transitions"]:
        line += f", {result['coverage']['states']:,} states, {transitions:,} transitions"
        line += f", {seconds / transitions * 1e6:.1f} us each"
    print(line, flush=True)
    return result, seconds


if __name__ == "__main__":
    level = ("--level-seed", "0")
    audit(TASK, FARMED, *level)  # compiles
    show("Start-up (Empty-5x5)", "MiniGrid-Empty-5x5-v0", "success")
    result, seconds = show("DoorKey-8x8", TASK, "success", *level)
    started = time.perf_counter()
    assert np.isclose(plain_value(), result["value"])
    peer = time.perf_counter() - started
    print(f"The plain solver, value only: {peer:.1f} s, {peer / seconds:.0f} times as long")
    show("DoorKey-8x8, native", TASK, "native", *level)
    show("DoorKey-8x8, farmed, with repairs", TASK, FARMED, *level)
    for size in SIZES:
        show(f"DoorKey, size {size}", TASK, "success", *level, "--option", f"size={size}")
    large = TASK, FARMED, *level, "--option", "size=21"
    show("DoorKey, size 21, farmed, without repairs", *large, "--no-repair")
    show("DoorKey, size 21, farmed, with repairs", *large)
    show("DoorKey-8x8, a sample of levels", TASK, "success")
    show("DoorKey-16x16, native", TASK, "native", *level, "--option", "size=16")
    show("DoorKey, size 21, native", TASK, "native", *level, "--option", "size=21")
    show("EnergyBoxes", "EnergyBoxes", "ate")
    show("Too many states (LockedRoom)", "MiniGrid-LockedRoom-v0", "success", "--method=exact")
