"""What an audit says of one episode must be true of the policy."""

import pytest

import rewardlab

HEADER = "state,action,next_state,probability,done,success,bonus\n"


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (
            "a,dash,,0.27,1,1,5\na,dash,b,0.73,0,0,5\nb,wait,b,1,0,0,0\n",
            "and 73% of its episodes run out of time",
        ),
        (
            "a,dash,,0.27,1,1,5\na,dash,,0.73,1,0,5\n",
            "on step 1, and 73% of its episodes end short of a goal",
        ),
    ],
)
def test_a_policy_that_sometimes_finishes_is_said_to(write, rows, words):
    table = write("t.csv", f"{HEADER}a,walk,,1,1,1,0\n{rows}")
    audit = rewardlab.audit(table, "success + bonus", intent="success", max_steps=9, repair=False)
    assert words in audit.message and "success 27%" in audit.message


def test_a_truncation_by_the_environment_is_an_ending(faults):
    options = {"intent": "success", "max_steps": 20, "time_limit": "deadline", "outlook": False}
    audit = rewardlab.audit("cliff.py:Cliff", "native", **options)
    assert audit.finding("quits").message.endswith("truncate the episode on step 1")
    assert (audit.witness.ending, audit.value) == ("truncated", -1)
    assert (
        rewardlab.audit("cliff.py:Cliff", audit.repairs[0].reward, **options).verdict == "aligned"
    )


GUESS = """
import gymnasium

class Guess(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.prize = self.np_random.integers(2)
        return 0, {}

    def step(self, action):
        return 0, 0.0, True, False, {"success": action == self.prize}
"""


def test_a_wrong_guess_is_not_doing_nothing(write):
    write("guess.py", GUESS)
    audit = rewardlab.audit(
        "guess.py:Guess", "success", intent="success", max_steps=3, outlook=False
    )
    assert (audit.learnability.idle_return, audit.learnability.trying_return) == (None, 0.5)


def test_the_learner_is_not_blamed_for_what_it_cannot_see(write):
    write("guess.py", GUESS)
    study = {"task": "guess.py:Guess", "intent": "success", "max_steps": 3, "steps": 4096}
    results = rewardlab.run(study | {"designs": {"a": "success"}}, seeds=1, progress=False)
    assert results.to_json()["results"][0]["diagnosis"]["fault"] == "unknown"


def test_a_narrow_violation_shows_its_digits(write):
    table = write(
        "t.csv", f"{HEADER}a,walk,,1,1,1,0\na,dash,,0.899999,1,1,5\na,dash,,0.100001,1,0,5\n"
    )
    options = {"intent": "bonus", "constraints": ["success >= 0.9"], "max_steps": 2}
    assert (
        "an expected 0.899999 " in rewardlab.audit(table, "bonus", repair=False, **options).message
    )
