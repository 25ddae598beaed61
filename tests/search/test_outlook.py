"""The outlook, and mends that are ranked by it."""

import json
from pathlib import Path

import pytest

import rewardlab

LAVA = "MiniGrid-DistShift1-v0"


def test_the_first_line_warns_of_a_trap_and_keeps_the_status(command):
    status, out, _ = command("audit", LAVA, "success - 0.04")
    first = "aligned, but unlikely to be learnt: walking into lava pays more than trying"
    assert (status, out.splitlines()[0]) == (0, first)
    _, out, _ = command("audit", LAVA, "success - 0.04", "--json", "--no-outlook")
    assert json.loads(out)["outlook"] is None


@pytest.mark.parametrize("scale", [1, 1024])
def test_the_label_ignores_units(scale):
    def label(reward):
        intent = f"{scale} * success"
        return rewardlab.audit(LAVA, f"({reward}) / {scale}", intent=intent).outlook.label

    assert label("success - 0.1 - 10 * failure") == "likely"
    assert label("success - 0.04") == "unlikely"


def test_the_first_mend_is_learnt_in_real_training(write):
    first, *others = rewardlab.audit(LAVA, "success - c", parameters={"c": 0.1}).repairs
    assert (first.outlook.label, others[-1].outlook.label) == ("likely", "unlikely")
    study = {"task": LAVA, "seeds": 3, "steps": 150_000, "parameters": first.parameters}
    (outcome,) = rewardlab.run(study | {"designs": {"a": first.reward}}, progress=False).outcomes
    assert outcome.seeds_solved == 3


def test_a_task_that_needs_memory_or_luck_is_unlikely():
    assert "needs-memory" in rewardlab.audit("MiniGrid-MemoryS11-v0", "success").outlook.reason
    facts = {"success": "in_order(on_b, on_c, on_d) == 3", "failure": "on_plant"}
    outlook = rewardlab.audit("OfficeWorld", "success", intent="success", facts=facts).outlook
    assert outlook.label == "unlikely" and "random policy" in outlook.reason


@pytest.mark.parametrize(
    ("c", "margins"),
    [
        (0.085, ["the reward turns misaligned if c is 5% larger"]),
        (0.088, ["the reward turns aligned if c is 5% smaller"]),
        (0.08, []),
        (0.1, []),
    ],
)
def test_a_weight_near_the_edge_is_named(c, margins):
    audit = rewardlab.audit(LAVA, "success - c", parameters={"c": c}, outlook=False, repair=False)
    assert audit.margins == margins and all(each in str(audit).splitlines()[0] for each in margins)


def test_a_slow_start_on_a_users_environment_is_not_called_a_trap():
    """Ten of ten seeds learn this within 100,000 steps."""
    courier = Path(__file__).parents[2] / "examples/courier.py"
    audit = rewardlab.audit(f"{courier}:Courier", "success", intent="success")
    assert audit.outlook.label == "doubtful"
