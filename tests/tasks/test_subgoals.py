"""The facts `to_subgoal` and `to_finish`."""

import numpy as np
import pytest

import rewardlab
from rewardlab.tasks.level_seeds import LevelSeeds
from rewardlab.tasks.loading import load_task
from rewardlab.tasks.model import END, ModelRequest

LEFT, RIGHT, FORWARD, PICKUP, DROP, TOGGLE = range(6)


def facts_along(actions, drawing, **options):
    env = rewardlab.make("map", map=drawing, **options)
    env.reset(seed=0)
    infos = [env.step(action)[-1] for action in (6, *actions)]
    return [(info["to_subgoal"], info["to_finish"]) for info in infos]


def test_key_then_door_then_goal():
    actions = [FORWARD, PICKUP, DROP, PICKUP, FORWARD, FORWARD, TOGGLE, FORWARD, FORWARD, FORWARD]
    assert facts_along(actions, ">.K.D.G") == [
        *[(2, 8), (1, 7), (3, 6), (1, 7), (3, 6), (2, 5), (1, 4)],
        *[(3, 3), (2, 2), (1, 1), (0, 0)],
    ]


@pytest.mark.parametrize(
    ("drawing", "expected"),
    [
        (">#G\n.L.\n...", (6, 6)),  # round walls and lava
        (">+OG", (3, 3)),  # through what can be opened or moved
        (">DG\n...\nK##", (4, 4)),  # no key is needed
        ("K.R>DG", (3, 10)),  # the key that fits
        (">D.KG", (1, 5)),  # a key behind its own door is no subgoal
        (">#G", (0, 0)),
        (">..", (0, 0)),
    ],
)
def test_distances_worked_by_hand(drawing, expected):
    assert facts_along([], drawing, legend={"R": "red key"}) == [expected]


def walking_distance(env, start, goal):
    """On the real MiniGrid's objects."""
    steps, queue = {start: 0}, [start]
    for x, y in queue:
        for place in ((x + 1, y), (x - 1, y), (x, y + 1), (x, y - 1)):
            item = env.grid.get(*place)
            if place not in steps and not (item and item.type == "wall"):
                steps[place] = steps[x, y] + 1
                queue += [] if getattr(item, "is_locked", False) else [place]
    return steps[goal]


@pytest.mark.parametrize("name", ["DoorKey-6x6-v0", "KeyCorridorS3R2-v0", "ObstructedMaze-1Dlh-v0"])
def test_the_subgoal_is_where_the_real_objects_are(name):
    import gymnasium

    ours, real = rewardlab.make(f"MiniGrid-{name}"), gymnasium.make(f"MiniGrid-{name}").unwrapped
    rng, met = np.random.default_rng(0), set()
    for seed in range(60):
        ours.reset(seed=seed), real.reset(seed=seed)

        def find(test):
            cells = enumerate(real.grid.grid)
            return [divmod(n, real.width)[::-1] for n, item in cells if item and test(item)]

        (target,) = find(lambda item: item.type == "goal" or item is getattr(real, "obj", None))
        for action in rng.integers(6, size=250):
            *_, terminated, _, info = ours.step(action)
            real.step(action)
            if terminated:
                break
            keys = find(lambda item: "key" in (item.type, item.contains and item.contains.type))
            doors = find(lambda item: getattr(item, "is_locked", False))
            stage = 2 if not doors else 0 if keys else 1
            goal = (keys, doors, [target])[stage][0]
            assert info["to_subgoal"] == walking_distance(
                real, tuple(map(int, real.agent_pos)), goal
            )
            met.add(stage)
    assert met == {0, 1, 2}


@pytest.mark.parametrize("name", ["MiniGrid-DoorKey-5x5-v0", "MiniGrid-KeyCorridorS3R1-v0"])
def test_the_audit_sees_the_values_that_training_does(name):
    task, facts = (
        load_task(name, {"max_steps": 400}),
        frozenset(("to_subgoal", "to_finish", "action")),
    )
    model = task.model(ModelRequest(0, facts, facts, 100_000))
    environments = task.environments(np.random.default_rng(0), 1, 5000, LevelSeeds(0, 1))
    rollout, graph, state, kinds = environments.rollout(task.random_policy), model.graph, 0, []
    for action, ended in zip(rollout.actions[0], rollout.batch.ended[0], strict=True):
        outcome = graph.first_outcome[graph.first_choice[state] + action]
        kinds.append(graph.kind[outcome])
        state = 0 if ended or graph.target[outcome] == END else graph.target[outcome]
    modelled = model.steps(np.array(kinds), np.zeros(len(kinds)), False)
    for fact in ("to_subgoal", "to_finish"):
        np.testing.assert_array_equal(modelled.facts[fact].T, rollout.batch.facts[fact])
        np.testing.assert_array_equal(modelled.before[fact].T, rollout.batch.before[fact])


def test_progress_is_safe_as_a_potential_and_farmed_as_a_bonus():
    def audit(shaping):
        return rewardlab.audit("map", f"success + {shaping}", map=">.K.D.G", repair=False)

    safe, plain = audit("potential(-to_finish)"), audit("0")
    assert (safe.verdict, safe.value) == ("aligned", pytest.approx(plain.value + 8))
    assert safe.witness.discounted == pytest.approx(safe.value)
    assert audit("(to_finish < prev(to_finish))").findings[0].kind == "loop"
