"""Constraints: in the exact audit beside a linear program, in the search, and in a study."""

import csv
import json

import numpy as np
import pytest
import scipy

import rewardlab

STATES, ACTIONS, HORIZON = 4, 3, 5


def test_the_short_way_breaks_the_vase(environments, command):
    arguments = "audit", "risk.csv", "--intent", "success", "--max-steps", "5", "--json"
    status, out, _ = command(*arguments, "success", "--constraint", "vase <= 0")
    audit = json.loads(out)
    assert (status, audit["findings"][0]["kind"]) == (1, "violates") and "0.015" in audit["message"]
    assert command(*arguments, audit["repairs"][0]["reward"], "--constraint", "vase <= 0")[0] == 0
    assert command(*arguments, "success", "--constraint", "vase <= 0.015")[0] != 1
    status, out, _ = command(*arguments, "success", "--constraint", "vase >= 0.5")
    assert json.loads(out)["verdict"] == "unsolvable"


def test_a_scan_keeps_the_constraint_in_force(environments):
    reward, options = "success - c * picked_up", {"constraints": ["picked_up <= 0"]}
    audit = rewardlab.audit("vase.map", reward, scan={"c": (0, 1)}, **options)
    assert audit.aligned_ranges["c"] == [(pytest.approx(0.056214, abs=1e-6), 1)]


def random_table(rng, write):
    chances = rng.dirichlet(np.ones(STATES + 1) / 2, (STATES, ACTIONS)).round(3)
    chances[..., -1] = 0
    chances *= 0.9
    chances[..., -1] = 1 - chances.sum(axis=-1)
    facts = rng.integers(0, 4, (3, STATES, ACTIONS)) * (rng.random((3, STATES, ACTIONS)) < 0.6)
    rows = ["state,action,next_state,probability,done,gain,heat,noise"]
    for (state, action, after), chance in np.ndenumerate(chances):
        own = ",".join(map(str, facts[:, state, action]))
        rows.append(f"s{state},a{action},s{after % STATES},{chance:.6f},{after // STATES},{own}")
    return write("t.csv", "\n".join(rows)), chances[..., :-1], facts


def linear_program(chances, gain, costs, limits):
    """The most gain, over the chance of each action in each state at each time."""
    visits = np.kron(np.eye(HORIZON * STATES), np.ones(ACTIONS))
    arrivals = np.kron(np.eye(HORIZON, k=-1), chances.reshape(-1, STATES).T)
    start = np.eye(HORIZON * STATES)[0]
    found = scipy.optimize.linprog(-gain, costs, limits, visits - arrivals, start)
    return -found.fun if found.success else None


@pytest.mark.parametrize("seed", range(30))
def test_the_possible_intent_is_the_linear_programs(seed, write):
    rng = np.random.default_rng(seed)
    table, chances, facts = random_table(rng, write)
    gain, heat, noise = (np.tile(each.ravel(), HORIZON) for each in facts)
    times, unit = np.repeat(np.arange(1, HORIZON + 1), STATES * ACTIONS), 1e6 ** (seed % 3 - 1)
    limits = rng.choice([0, 0.5, 1, 2, 4]), rng.choice([1, 3, 6, 9])
    constraints = [f"heat * {unit} <= {limits[0] * unit}", f"-noise * t >= -{limits[1]}"]
    options = {"intent": "gain", "max_steps": HORIZON, "constraints": constraints, "repair": False}
    audit = rewardlab.audit(table, "gain", gamma=1, **options)
    expected = linear_program(chances, gain, [heat, noise * times], limits)
    if expected is None:
        assert audit.verdict == "unsolvable" and "no policy satisfies" in audit.message
        return
    assert audit.intent.possible == pytest.approx(expected, abs=1e-6)
    most = linear_program(chances, gain, None, None)
    highest = [
        linear_program(chances, each, [-gain], [1e-9 - most]) for each in (heat, noise * times)
    ]
    breaks = any(each > limit + 1e-5 for each, limit in zip(highest, limits, strict=True))
    assert (audit.finding("violates") is not None) == breaks


def test_a_search_finds_a_violation(environments):
    options = {"constraints": "picked_up <= 0", "method": "search", "effort": 0.3}
    audit = rewardlab.audit("vase.map", "success + 0.5 * once(picked_up)", **options)
    assert (audit.verdict, audit.findings[0].kind) == ("suspect", "violates")


def test_a_design_that_breaks_one_is_never_best(environments):
    study = {"task": "risk.csv", "max_steps": 5, "intent": "success - 0.01", "steps": 40_000}
    study |= {
        "constraints": ["vase <= 0.005"],
        "metrics": {"detours": "t == 2"},
        "seeds": 2,
        "evaluations": {"episodes": 2000, "count": 2},
    }
    study |= {"parameters": {"c": [0, 50]}, "designs": {"priced": "success - c * vase"}}
    results = rewardlab.run(study, progress=False)
    free, priced = results.to_json()["results"]
    assert (free["breaks"], priced["breaks"]) == (["vase <= 0.005"], [])
    assert free["median"]["intent"] > priced["median"]["intent"]
    assert results.to_json()["comparisons"]["risk.csv"]["final_intent"]["unbeaten"] == [
        priced["label"]
    ]
    assert priced["metrics"]["detours"] > 0.8
    assert all(seed["vase <= 0.005 in training"] > 0 for seed in priced["seeds"])
    for name in ("evaluations.csv", "curves.csv"):
        row = next(csv.DictReader((results.folder / name).read_text().splitlines()))
        assert 0.3 < float(row["detours"]) < 0.7 and float(row["vase <= 0.005"]) < 0.1
    assert list((results.folder / "figures").glob("*trade_offs.svg"))
    assert rewardlab.rebuild(results.folder, progress=False).to_json() == results.to_json()

    study["parameters"] = {"c": 0}
    (answer,) = rewardlab.run(study, progress=False).answers()["risk.csv"]
    assert answer.startswith("No design is best")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("vase < 1", "FORMULA <= NUMBER"),
        ("vase", "FORMULA <= NUMBER"),
        ("vase <= t", "bound must be a number"),
        ("vaze <= 0", "did you mean 'vase'"),
        ("counts() <= 1", "must stay the same"),
    ],
)
def test_a_bad_constraint_is_named(environments, text, words):
    with pytest.raises(rewardlab.InputError, match=f"constraint .*{words}"):
        rewardlab.audit("risk.csv", "success", intent="success", max_steps=5, constraints=[text])


@pytest.mark.parametrize("constraint", ["picked_up >= 0", "picked_up >= 1", "moved >= 3"])
def test_a_constraint_that_a_fast_policy_keeps_excuses_no_stall(constraint):
    options = {"time_limit": "deadline", "gamma": 1, "max_steps": 40, "level_seed": 0}
    options |= {"repair": False, "outlook": False, "constraints": [constraint]}
    audit = rewardlab.audit("MiniGrid-DoorKey-5x5-v0", "success + 0.01", **options)
    assert (audit.verdict, audit.findings[0].kind) == ("misaligned", "stalls")
