"""Stages, machines and endings, beside a plain version written by hand."""

import json

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

import rewardlab
from rewardlab.rewards.context import RewardContext
from rewardlab.rewards.definitions import load_with_facts
from rewardlab.rewards.formula import parse_formula
from rewardlab.rewards.monitored import observing
from rewardlab.tasks.level_seeds import FRESH_LEVELS

EMPTY, LIMIT, GAMMA = "MiniGrid-Empty-5x5-v0", 60, 0.9
MACHINE = """0 # initial state
[7] # terminal state
(0,0,'!east',ConstantRewardFunction(0))
(0,3,'east',ConstantRewardFunction(0.5))
(3,3,'!south&!stuck|south&!east',ConstantRewardFunction(-0.25))
(3,7,'south&east&bumped',ConstantRewardFunction(2))
(3,3,'south&!bumped',ConstantRewardFunction(0))
"""
FACTS = {
    "east": "x == 3",
    "south": "y == 3",
    "stuck": "times(bumped, 4) == 4 and y == 1",
    "success": "in_order(south, x == 1, bumped) == 3",
}
REWARD = "success + errand + potential(errand_state + ever(south)) + 0.1 * once(moved) - failure"


def by_hand(actions):
    """Yield each real step's reward, whether it terminates, and the machine's state."""
    env = gymnasium.make(EMPTY, max_steps=10**6).unwrapped
    env.reset(seed=0)
    state = order = bumps = been_south = has_moved = 0
    for action in map(int, actions):
        earlier, phi = tuple(env.agent_pos), state + been_south
        env.step(action)
        (x, y), moved = env.agent_pos, tuple(env.agent_pos) != earlier
        x, y = int(x), int(y)
        bumped, east, south, paid = action == 2 and not moved, x == 3, y == 3, 0
        bumps, been_south = bumps + bumped, been_south or south
        order += (south, x == 1, bumped)[order]
        if state == 0:
            state, paid = (3, 0.5) if east else (0, 0)
        elif (not south and not (bumps >= 4 and y == 1)) or (south and not east):
            paid = -0.25
        elif south and bumped:
            state, paid = 7, 2
        elif not south:
            state = -1
        ends = order == 3 or state in (7, -1)
        paid += (order == 3) - (state == -1 and order < 3) + 0.1 * (moved and not has_moved)
        has_moved = has_moved or moved
        yield paid + GAMMA * (state + been_south) * (not ends) - phi, bool(ends), state
        if ends:
            return


@pytest.fixture
def options(write):
    return {"facts": FACTS, "machines": {"errand": write("errand.txt", MACHINE)}}


@pytest.mark.parametrize("kind", ["compiled", "adapter"])
def test_training_pays_ends_and_shows_as_by_hand(options, kind):
    own = {"max_steps": LIMIT, "compiled": kind == "compiled"}
    task = load_with_facts(EMPTY, options | own, {})
    reward = parse_formula(REWARD, task, {})
    task = observing(task, reward, GAMMA)
    place = task.layout.stage_bytes.start + [c.label for c in task.monitor.shown].index(
        "errand_state"
    )
    environments = task.environments(np.random.default_rng(0), 6, 45, FRESH_LEVELS)
    state, columns = reward.initial_state(6), []
    for _ in range(20):
        rollout = environments.rollout(task.random_policy)
        paid, state = reward(rollout.batch, RewardContext(GAMMA, "bootstrap"), state)
        shown = np.take((0, 3), rollout.observations[rollout.seen, place])
        columns.append(
            [rollout.actions, paid, rollout.batch.terminated, rollout.batch.ended, shown]
        )
        columns[-1] = np.array(columns[-1], float)
    endings = set()
    for steps in np.concatenate(columns, axis=2).swapaxes(0, 1):
        for episode in np.split(steps, np.flatnonzero(steps[3]) + 1, axis=1)[:-1]:
            paid, ends, states = zip(*by_hand(episode[0].astype(int)), strict=True)
            np.testing.assert_allclose(
                episode[[1, 2, 4]], [paid, ends, (0, *states[:-1])], atol=1e-12
            )
            endings.add((ends[-1], states[-1]))
    assert {(True, 7), (True, -1), (False, 3)} <= endings


@pytest.mark.parametrize("kind", ["make", "make, adapted", "Reward", "Reward on make"])
def test_other_trainers_get_the_same(options, kind):
    settings = options | {"gamma": GAMMA, "observe": True}
    if kind.startswith("make"):
        env = rewardlab.make(EMPTY, REWARD, compiled=kind == "make", **settings)
    else:
        inner = gymnasium.make(EMPTY) if kind == "Reward" else rewardlab.make(EMPTY)
        env = rewardlab.Reward(inner, REWARD, **settings)
    rng = np.random.default_rng(1)
    for _ in range(40):
        first, _ = env.reset(seed=0)
        actions, codes = rng.choice([0, 1, 2, 2], LIMIT).tolist(), set()
        for action, (paid, ends, state) in zip(actions, by_hand(actions), strict=False):
            observation, *result, _, _ = env.step(action)
            assert result == [pytest.approx(paid), ends]
            codes.add((observation["stages"].tobytes(), state))
        assert observation["stages"] in env.observation_space["stages"]
        assert observation["stages"].sum() == first["stages"].sum() == 5
        assert len(codes) == len(dict(codes))


@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_vector_environment_gets_the_same(options, mode):
    inner = gymnasium.make_vec(EMPTY, 3, "sync", vector_kwargs={"autoreset_mode": mode})
    env = rewardlab.Reward(inner, REWARD, gamma=GAMMA, observe=True, **options)
    start, _ = env.reset(seed=0)
    rng, episodes, waits, count = np.random.default_rng(2), [[], [], []], np.zeros(3, bool), 0
    for _ in range(400):
        actions = rng.choice([0, 1, 2, 2], 3)
        observations, paid, terminated, truncated, _ = env.step(actions)
        fresh, ended = waits.copy(), terminated | truncated
        for copy in np.flatnonzero(~waits):
            episodes[copy].append(int(actions[copy]))
            *_, (expected, ends, _) = by_hand(episodes[copy])
            assert (paid[copy], terminated[copy]) == (pytest.approx(expected), ends)
            episodes[copy], count = [] if ended[copy] else episodes[copy], count + ends
        assert not paid[waits].any() and not ended[waits].any()
        waits = ended & (mode is AutoresetMode.NEXT_STEP)
        if mode is AutoresetMode.DISABLED and ended.any():
            observations, _ = env.reset(options={"reset_mask": ended.copy()})
        for key in ("image", "stages"):
            begun = fresh | ended & ~waits
            assert (observations[key][begun] == start[key][begun]).all()
    assert count > 20


@pytest.mark.parametrize("compiled", [True, False])
def test_the_audit_finds_the_best_of_all_sequences(options, compiled):
    settings = {"max_steps": 7, "gamma": GAMMA, "time_limit": "deadline", "compiled": compiled}
    reward = "success + errand + 0.1 * once(moved) - failure"
    audit = rewardlab.audit(EMPTY, reward, intent="errand", **options | settings)
    env, best = rewardlab.make(EMPTY, reward, **options | settings | {"compiled": True}), 0.0
    for actions in np.ndindex(*[3] * 7):
        env.reset(seed=0)
        total = 0.0
        for time, action in enumerate(actions):
            _, paid, ends, _, _ = env.step(action)
            total += GAMMA**time * paid
            if ends:
                break
        best = max(best, total)
    assert audit.coverage.method == "exact" and audit.value == pytest.approx(best)
    assert audit.witness.discounted == pytest.approx(best)


def test_an_ending_may_read_the_clock_and_the_last_action():
    def steps_to_win(**facts):
        audit = rewardlab.audit(EMPTY, "success", facts=facts, max_steps=12)
        return audit.witness.time if audit.verdict == "aligned" else audit.verdict

    assert steps_to_win(success="success and t > 7") == 8
    assert steps_to_win(failure="t >= 4") == "unsolvable"
    assert steps_to_win(success="times(action == 1 and prev(action) == 2, 3) == 3") == 6
    assert steps_to_win(success="timeout and x == 3") == 12


@pytest.mark.parametrize(
    ("task", "steps"), [("coffee", 15), ("mail", 29), ("patrol", 30), ("coffee and mail", 29)]
)
def test_the_office_world_has_its_known_shortest_ways(command, task, steps):
    status, out, _ = command("audit", "office", "--json")
    assert (
        status == 0 and json.loads(out)["designs"][f"sparse on {task}"]["witness"]["time"] == steps
    )


def test_each_sign_of_a_legend_is_a_fact(faults, write):
    facts = {"stocked": "ever(on_c) and ever(on_m)", "success": "stocked and on_g"}
    legend = {"C": "red floor", "M": "blue floor", "V": "green floor", "*": "red floor"}
    audit = rewardlab.audit(
        "office.map", "success + 0.1 * ever(on_c)", legend=legend, facts=facts, outlook=False
    )
    assert audit.verdict == "misaligned"
    assert audit.repairs[0].reward == "success + 0.1 * potential(ever(on_c))"
    env = rewardlab.make(write("v.map", "v.\nV.\n*."), "on_v + 2 * on_asterisk", legend=legend)
    env.reset()
    assert [env.step(2)[1] for _ in range(2)] == [1, 2]


def test_a_machine_is_stored_with_its_study_and_its_agent(options, write):
    facts = "\n".join(f'{name} = "{text}"' for name, text in FACTS.items())
    head = f'task = "{EMPTY}"\nintent = "errand"\nseeds = 1\nsteps = 30_000\n'
    tables = f'[facts]\n{facts}\n[machines]\nerrand = "errand.txt"\n[designs]\nrm = "errand"\n'
    results = rewardlab.run(write("s.toml", head + tables), progress=False)
    options["machines"]["errand"].unlink()
    assert rewardlab.run(results.folder, progress=False).rows() == results.rows()
    (agent,) = results.folder.rglob("agent.safetensors")
    assert rewardlab.evaluate(checkpoint=agent)["intent"] == pytest.approx(
        results.rows()[0]["intent"], abs=0.3
    )


EDGE = "(0,1,'moved',ConstantRewardFunction(1))"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f"0\n[1]\n\n{EDGE}\n(0,0,'moved',__import__('os').abort())", "line 5: a reward must"),
        (f"0\n[1]\n{EDGE}\n(0,0,'movd',0)", "line 4: unknown fact or parameter 'movd'"),
        ("0\n[1]\n(0,1,'moved&',0)", "line 3: cannot read"),
        ("0\n[1]\n(0,1,'moved.real',0)", "line 3: a condition holds only"),
        ("0\n[1]\n(0,1,'moved')", "line 3: write an edge as"),
        (f"0\n{EDGE}\n{EDGE}", "line 2: this line is an edge"),
        (f"my errand\n0\n[1]\n{EDGE}", "line 1: cannot read"),
        (f"2\n[1]\n{EDGE}", "line 1: no edge leaves"),
        ("0\n[1]\n(0,1,'errand_done',0)", "line 3: the machine errand reads its own output"),
        ("0\n[]\n" + "".join(f"({n},{n + 1},'moved',0)\n" for n in range(300)), "limit of 256"),
    ],
)
def test_a_bad_machine_names_its_line(write, text, words):
    with pytest.raises(rewardlab.InputError, match=words):
        rewardlab.make(EMPTY, "errand", machines={"errand": write("m.txt", text)})


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("times(moved, 256)", "257 states is over the limit of 256"),
        ("times(moved, 1.5)", "whole number"),
        ("times(moved, x)", "whole number"),
        ("potential(once(moved))", "'once' is not one"),
        ("ever(sqrt(-x))", "not finite"),
    ],
)
def test_a_bad_stage_is_refused(formula, words):
    with pytest.raises(rewardlab.InputError, match=words):
        rewardlab.audit(EMPTY, formula)
