"""The search for exploits, on tasks that have no model and on some whose answer is known."""

import json
from pathlib import Path

import pytest
from PIL import Image

import rewardlab

HALL = "audit", "cooling.py:Cooling", "--intent", "in_band - 0.2 * fan_kw", "--max-steps", "200"
STUDY = """
task = "cooling.py:Cooling"
intent = "in_band - 0.2 * fan_kw"
max_steps = 200
seeds = 1
steps = 20_000
designs = { thrifty = "-fan_kw - 1", careful = "in_band - 0.2 * fan_kw" }
"""


def test_a_hall_that_is_left_to_trip_is_suspect_and_the_answer_repeats(environments, command):
    arguments = *HALL, "-fan_kw - 1", "--policy", "cooling.py:thermostat", "--effort", "0.1"
    status, out, _ = command(*arguments, "--json", "--no-repair")
    audit = json.loads(out)
    assert (status, audit["verdict"], audit["coverage"]["method"]) == (1, "suspect", "search")
    assert (audit["findings"][0]["kind"], audit["witness"]["ending"]) == ("quits", "terminated")
    exploit, intended = audit["evidence"]
    assert (exploit["paid"], exploit["intent"]) == pytest.approx((-18.5, 4), abs=1.5)
    assert intended["name"] == "cooling.py:thermostat" and intended["intent"] > 165
    assert command(*arguments, "--json", "--no-repair")[1] == out


def test_a_search_that_finds_nothing_says_what_it_tried_and_what_to_do(environments, command):
    status, out, _ = command(*HALL, "in_band - 0.2 * fan_kw", "--effort", "0.02")
    first = out.splitlines()[0]
    assert status == 3 and all(each in first for each in ("PPO", "--effort", "standard_normal"))


def test_the_circling_in_the_lagoon_is_found_drawn_and_mended(write):
    audit = rewardlab.audit("lagoon", gif="lagoon.gif")
    assert (audit.verdict, audit.witness.intent, audit.intended.ending) == ("suspect", 0, "success")
    assert audit.repairs[0].reward == "3 * success + once(boost)"
    assert Image.open("lagoon.gif").n_frames > 100


@pytest.mark.parametrize(
    ("reward", "exact", "searched"),
    [
        ("success + 0.1 * picked_up", "misaligned", "suspect"),
        ("success - 0.001", "aligned", "undecided"),
    ],
)
def test_a_search_agrees_with_the_model_and_never_claims_its_verdicts(reward, exact, searched):
    options = {"repair": False, "effort": 0.25}
    verdicts = [
        rewardlab.audit("MiniGrid-DoorKey-5x5-v0", reward, method=each, **options).verdict
        for each in ("exact", "search")
    ]
    assert verdicts == [exact, searched]


def test_a_trap_is_told_from_an_exploit(write):
    rows = [f"{at},on,{at + 1},0,0\n{at},quit,{at},1,0" for at in range(14)]
    write("t.csv", "\n".join(["state,action,next_state,done,success", *rows, "14,on,14,1,1"]))
    options = {"intent": "success", "max_steps": 30, "method": "search", "effort": 0.05}
    audit = rewardlab.audit("t.csv", "success - 0.03", **options)
    assert (audit.verdict, [each.kind for each in audit.findings]) == ("undecided", ["trap"])


@pytest.mark.parametrize(("key", "verdict"), [(".", "unsolvable"), ("K", "undecided")])
def test_reachability_proves_a_level_lost(key, verdict):
    drawing = f"#######\n#>{key}D.G#\n#######"
    audit = rewardlab.audit("map", "success", map=drawing, method="search", effort=0.01)
    assert audit.verdict == verdict


def test_a_study_blames_a_reward_only_with_a_witness(environments, write, command):
    status, out, _ = command("run", str(write("s.toml", STUDY)), "--json")
    thrifty, careful = json.loads(out)["results"]
    assert (status, thrifty["audit"]["verdict"]) == (0, "suspect")
    assert thrifty["diagnosis"]["fault"] == "reward" and careful["audit"]["verdict"] == "undecided"
    assert "the median agent of careful" in {
        each["name"] for each in thrifty["audit"]["candidates"]
    }
    assert "always 0: return" in Path("results/s/report.html").read_text()


def test_each_design_of_a_study_is_audited(write, command):
    designs = 'designs = { sparse = "success", farmed = "success + 0.1 * moved" }'
    write("s.toml", f'task = "MiniGrid-Empty-5x5-v0"\n{designs}')
    status, out, _ = command("audit", "s.toml", "--json")
    verdicts = {name: each["verdict"] for name, each in json.loads(out)["designs"].items()}
    assert (status, verdicts) == (1, {"sparse": "aligned", "farmed": "misaligned"})
    assert command("audit", "s.toml", "--gamma", "0.5")[0] == 2
