"""The audit's word on memory, and on the stages that another trainer would need."""

import pytest

import rewardlab


def test_memory_s11_needs_memory():
    audit = rewardlab.audit("MiniGrid-MemoryS11-v0", "success")
    assert audit.verdict == "aligned" and "needs-memory" in str(audit).splitlines()[0]
    assert audit.finding("needs-memory").message.count("on level") == 2


@pytest.mark.parametrize(
    "task",
    [
        "DoorKey-5x5-v0",
        "LavaCrossingS9N1-v0",
        "GoToDoor-5x5-v0",
        "Fetch-5x5-N2-v0",
        "MemoryS7-v0",  # its cue can be seen from the junction
    ],
)
def test_it_is_silent_where_the_view_is_enough(task):
    assert not rewardlab.audit(f"MiniGrid-{task}", "success", levels=20).findings


@pytest.mark.parametrize(
    ("options", "reward", "needs_memory"),
    [
        ({}, "success", True),
        ({}, "2 * native - terminated", True),
        ({"repeats_cue": True}, "success", False),
        ({"forgives": True}, "success", False),
        ({}, "success + 0.1 * once(prev(obs) == 1)", False),  # the flag shows the cue
    ],
)
def test_a_users_t_maze(environments, options, reward, needs_memory):
    audit = rewardlab.audit("tmaze.py:TMaze", reward, intent="success", **options)
    assert audit.coverage.method == "exact"
    assert (audit.finding("needs-memory") is not None) == needs_memory


@pytest.mark.parametrize(
    ("task", "options", "needs_memory"),
    [
        ("doors.py:Doors", {}, False),
        ("cues.py:Hall", {}, True),
        ("cues.py:Hall", {"shows": "time"}, True),  # every episode is at the doors at one time
        ("cues.py:Hall", {"can_wait": True}, True),
        ("cues.py:Hall", {"can_wait": True, "shows": "time"}, False),  # wait if the cue is 1
        ("cues.py:Hall", {"can_wait": True, "shows": "lateness"}, False),
        ("cues.py:Hall", {"shows": "action"}, False),  # pass the cue on from step to step
        ("cues.py:Hall", {"has_cue": False}, False),  # there is nothing to remember
        ("cues.py:Hall", {"is_a_lottery": True}, False),
    ],
)
def test_an_observation_belongs_to_the_step_that_gave_it(faults, task, options, needs_memory):
    options = options | {"intent": "success", "max_steps": 9, "outlook": False}
    audit = rewardlab.audit(task, "success", **options)
    assert audit.verdict != "unsolvable" and audit.coverage.method == "exact" and not audit.notes
    assert (audit.finding("needs-memory") is not None) == needs_memory


def test_the_agent_sees_once_and_another_trainer_must_too(environments):
    reward, options = "success + 10 * once(bonus)", {"intent": "success", "max_steps": 20}
    audit = rewardlab.audit("hub.csv", reward, **options)
    assert audit.stages.are_needed and "observe=True" in str(audit)
    assert not rewardlab.audit("hub.csv", "1 + once(success)", **options).stages.are_needed

    study = {"task": "hub.csv", "seeds": 2, "steps": 60_000, "designs": {"a": reward}, **options}
    results = rewardlab.run(study | {"learner": {"observe": [True, False]}}, progress=False)
    seeing, blind = results.to_json()["results"]
    assert seeing["median"]["return"] > 10.9 and seeing["seeds_solved"] == 2
    assert blind["diagnosis"]["fault"] == "memory"
    agent = results.folder / results.outcomes[0].run.folder / "agent.safetensors"
    assert rewardlab.evaluate(checkpoint=agent, reward="bonus")["greedy"]["return"] == 1
