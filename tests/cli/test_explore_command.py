"""`rewardlab explore`, and the room as a task."""

import json
from pathlib import Path

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from oracles.plain_explorer import PlainExplorer

import rewardlab
from rewardlab.explorer.lives import new_life


def test_an_exploration_is_stored_compared_and_drawn(write, command):
    status, out, _ = command("explore", "2B", "--steps", "2e7", "--seeds", "2", "--json")
    summary, folder = json.loads(out), Path("results/explore-2b-20000000")
    listed = [(run["variant"], run["seed"], len(run["goals"])) for run in summary["runs"]]
    assert status == 0
    assert listed == [(v, seed, 10) for v in ("curious", "plain", "random") for seed in (1, 2)]
    # The same life in one go, with no slices, checkpoints or other process.
    life, (curious, *_) = new_life("2b", "curious", 1), summary["runs"]
    life.advance(2 * 10**7)
    totals = {name: int(np.sum(curious[name])) for name in life.counts()}
    assert totals == life.counts() and totals["lesser_goals"] > 0
    assert summary["statistics"]["last_tenth"]["too_few_seeds"]
    for name in ("goals", "curious_map", "curious_surprise", "plain_stacks", "random_instructions"):
        assert (folder / "figures" / f"{name}.pdf").read_bytes().startswith(b"%PDF")
    page = (folder / "report.html").read_text(encoding="utf-8")
    (folder / "report.html").unlink()
    assert command("report", str(folder), "--json")[:2] == (0, out)
    assert (folder / "report.html").read_text(encoding="utf-8") == page


def test_variants_and_seeds_can_be_added(write, command):
    first = rewardlab.explore("key-door", steps=10**5, seeds=1, out="out", progress=False)
    assert [run["variant"] for run in first.to_json()["runs"]] == ["learning", "random"]
    options = "--steps", "100,000", "--seeds", "1", "--out", "out"
    status, out, error = command(
        "explore", "key-door", *options, "--variants", "learning,random,q-lambda"
    )
    assert (status, "2 are already stored" in error, "q-lambda" in out) == (0, True, True)
    assert "different study" in command("explore", "2a", *options)[2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("3", "unknown experiment '3'"),
        ("1 --steps 10", "steps = 10"),
        ("1 --steps 1.5", "whole number"),
        ("1 --steps inf", "whole number"),
        ("1 --steps 1e20", "less than or equal"),
        ("1 --seeds 0", "seeds"),
        ("2a --variants q-lambda", "unknown variant"),
        ("2a --workers 0", "workers"),
    ],
)
def test_bad_input_is_refused_first(arguments, message, write, command):
    status, _, error = command("explore", *arguments.split())
    assert (status, message in error, error.count("\n")) == (2, True, 1)
    assert not list(Path().iterdir())


@pytest.mark.parametrize("name", ["Room-2a", "Room-2b"])
def test_the_room_task_is_the_explorers_world(name):
    env, rng, prizes = rewardlab.make(name), np.random.default_rng(0), set()
    check_env(env, skip_render_check=True)
    for route in ([(950, 950)], [(825, 950), (825, 1060), (950, 1250)]):
        plain, is_over = PlainExplorer(None, "random", name == "Room-2b"), False
        env.reset(seed=0)
        while not is_over:
            east, north = np.subtract(route[0], (plain.x, plain.y))
            route = route[1:] if np.hypot(east, north) < 15 else route
            aim = round(np.arctan2(north, east) * 12 / np.pi)
            plain.heading = action = int(aim + rng.integers(-5, 6)) % 24
            plain.inputs = {8: 0}
            plain.move()
            plain.sense()
            observation, reward, terminated, truncated, info = env.step(action)
            assert (reward, terminated) == (plain.inputs[8], plain.inputs[8] > 0)
            assert terminated or observation.tolist() == [plain.inputs[cell] for cell in range(7)]
            is_over = terminated or truncated
        prizes.add((reward, info["success"], info["failure"]))
    assert prizes >= ({(1000, 1, 0), (100, 0, 1)} if name == "Room-2b" else {(100, 1, 0)})


def test_ppo_crosses_the_room_when_it_is_shown_the_way(write):
    study = {"task": "Room-2a", "max_steps": 300, "steps": 60_000, "seeds": 1}
    designs = {"led": "success + 0.01 * (prev(distance) - distance)"}
    (led,) = rewardlab.run(study | {"designs": designs}, progress=False).outcomes
    assert led.evidence.random_intent < 0.05 < 0.9 < led.median("intent")
    assert led.audit.verdict == "undecided" and not led.evidence.behaviour.visits.is_grid
