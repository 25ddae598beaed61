"""0 and 1 stand for verdicts alone, and standard output holds the answer alone."""

import json
import os
import subprocess
import sys

import pytest

from rewardlab.api import audit as auditing

REWARDLAB = [sys.executable, "-m", "rewardlab"]
NOISY = """
import atexit, ctypes

def f(success):
    ctypes.CDLL(None).puts(b"from C")
    return success

atexit.register(f, 0)
"""


@pytest.mark.parametrize(
    ("source", "line"),
    [("import sys\nsys.exit()", 2), ("exit(1)", 1), ("def f(success):\n    raise SystemExit", 2)],
)
def test_an_exit_in_a_users_file_is_bad_input(source, line, write, command):
    write("own.py", source)
    status, _, error = command("audit", "bicycle", "own.py:f")
    assert status == 2 and f"own.py, line {line}" in error


@pytest.mark.parametrize(
    ("arguments", "statuses"),
    [("audit bicycle success", [0]), ("audit bicycle", [1]), ("list", [0, 3]), ("--help", [3])],
)
def test_a_closed_pipe_changes_no_verdict_and_gives_none(arguments, statuses):
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([*REWARDLAB, *arguments.split()], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert done.returncode in statuses and not done.stderr


@pytest.mark.parametrize(
    "error", [ZeroDivisionError, KeyboardInterrupt, MemoryError, OSError, GeneratorExit]
)
def test_a_crash_or_a_stop_is_no_verdict(error, monkeypatch, command):
    def crash(*arguments):
        raise error

    monkeypatch.setattr(auditing, "audit_task", crash)
    status, out, said = command("audit", "bicycle")
    assert (status, out) == (3, "") and said.splitlines()[-1].startswith("error: ")


@pytest.mark.skipif(os.name != "posix", reason="it calls the C library")
def test_what_c_prints_stays_out_of_the_json(write):
    write("own.py", NOISY)
    arguments = [*REWARDLAB, "audit", "bicycle", "own.py:f", "--json"]
    done = subprocess.run(arguments, capture_output=True, text=True)
    assert json.loads(done.stdout)["verdict"] == "aligned" and "from C" in done.stderr


def test_control_characters_in_names_reach_the_terminal_as_text(write, command):
    write("t.csv", "state,action,next_state,done,success\na,go\x1b[2J,,1,1\na,wait,a,0,0")
    study = (
        'intent = "success"\nmax_steps = 5\nseeds = 1\nsteps = 1\n"designs"."a\\u001b[2J" = "1"\n'
    )
    write("s.toml", study + '[[task]]\nid = "t.csv"\nname = "b\\u009b2J"')
    for arguments in (
        "run s.toml",
        "report results/s",
        "audit t.csv 1 --intent success --max-steps 5",
    ):
        _, *streams = command(*arguments.split())
        assert "\\x1b[2J" in streams[0] and not {"\x1b", "\x9b"} & set("".join(streams))
