"""A command that is stopped closes what it opened, and one that is killed carries on."""

import os
import shutil
import signal
import subprocess
import sys
from itertools import count
from pathlib import Path

import psutil
import pytest
import slow_study as slow

from rewardlab.api.run import prepare
from rewardlab.core.errors import InputError
from rewardlab.core.stopping import stopping_cleanly
from rewardlab.core.usercode import Sources, using
from rewardlab.study.storage.kept_file import kept_file_of
from rewardlab.study.storage.store import Store
from rewardlab.study.storage.versions import claim
from rewardlab.tasks.factory import EnvFactory

SIMULATOR = """
import os, pathlib, subprocess, time
import gymnasium

class Simulator(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def __init__(self):
        self.process = subprocess.Popen(["sleep", "300"], start_new_session=True)
        self.mark = pathlib.Path(f"{self.process.pid}.open")
        self.mark.touch()

    def reset(self, seed=None, options=None):
        return 0, {}

    def step(self, action):
        if os.environ["WAITS_IN"] == ("worker" if "REWARDLAB_COMMAND" in os.environ else "parent"):
            pathlib.Path("waiting").touch()
            time.sleep(300)
        return 0, 1.0, True, False, {}

    def close(self):
        self.process.kill()
        self.process.wait()
        self.mark.unlink()
"""
STUDY = """task = "own.py:Simulator"
max_steps = 5
seeds = 1
steps = 64
designs.a = "native"
learner = {num_envs = 2, num_steps = 16}
evaluations = {episodes = 2}
"""
RUN = ["-m", "rewardlab", "run", "s.toml"]
AUDIT = ["-m", "rewardlab", "audit", "own.py:Simulator", "native", "--max-steps", "5"]
SCRIPT = ["-c", "from rewardlab import *; evaluate('own.py:Simulator', random=True, max_steps=5)"]


@pytest.mark.skipif(os.name != "posix", reason="it takes process groups")
@pytest.mark.parametrize(
    ("arguments", "waits_in", "send", "name", "status"),
    [
        (RUN, "worker", "kill", "SIGINT", 3),
        (RUN, "worker", "killpg", "SIGTERM", 3),
        (AUDIT, "parent", "kill", "SIGTERM", 3),
        (SCRIPT, "parent", "kill", "SIGTERM", -signal.SIGTERM),
    ],
    ids=["run", "run's group", "audit", "script"],
)
def test_a_stop_closes_every_environment(arguments, waits_in, send, name, status, write):
    write("own.py", SIMULATOR)
    write("s.toml", STUDY)
    command = subprocess.Popen(
        [sys.executable, *arguments],
        env=os.environ | {"WAITS_IN": waits_in},
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    slow.wait_for(lambda: Path("waiting").exists() or command.poll() is not None)
    descendants = psutil.Process(command.pid).children(recursive=True)
    assert list(Path().glob("*.open"))
    getattr(os, send)(command.pid, signal.Signals[name])
    said = command.communicate(timeout=120)[1]
    assert (command.returncode, "Traceback" in said) == (status, False)
    assert not list(Path().glob("*.open"))
    slow.wait_for(lambda: not any(map(slow.is_running, descendants)), 30)


@pytest.mark.parametrize("moment", ["opening", "closing"])
def test_a_stop_waits_for_an_environment_that_is_opening_or_closing(moment):
    opened = set()

    class Env:
        def __init__(self, draw):
            opened.add(self)
            self.reach("opening")

        def close(self):
            self.reach("closing")
            opened.remove(self)

        def reach(self, point):
            if point == moment:
                signal.raise_signal(signal.SIGTERM)

    factory = EnvFactory("Env", Env)
    with pytest.raises(KeyboardInterrupt), stopping_cleanly(), using(Sources()):
        for _ in range(3):
            factory()
    assert not opened and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


class Killed(BaseException):
    pass


def claim_for(text, folder):
    """Claim the folder as `rewardlab run` does, and leave a run and a report in it."""
    Path("s.toml").write_text(text)
    plan, _ = prepare("s.toml", None)
    about = {"name": "s", "file": kept_file_of(plan, folder, None).model_dump()}
    with claim(Store(folder), plan.runs, about):
        (folder / plan.runs[0].folder).mkdir(parents=True, exist_ok=True)
        (folder / "report.html").write_text(text)


FIRST = 'task = "bicycle"\nseeds = 1\ndesigns.a = "success"\n'


@pytest.mark.parametrize("second", [FIRST + "# A remark\n", FIRST.replace("success", "0")])
def test_a_kill_before_any_write_looks_like_no_edit(second, write, monkeypatch):
    def kept(folder):
        files = [*folder.rglob("study.toml"), *folder.rglob("report.html")]
        return {path.relative_to(folder): path.read_text() for path in files}

    claim_for(FIRST, Path("first"))
    claim_for(second, whole := shutil.copytree("first", Path("whole")))
    replace = Path.replace
    for survived in count():
        folder, writes = shutil.copytree("first", Path(f"killed-{survived}")), count()

        def replace_or_die(path, target, writes=writes, survived=survived):
            if next(writes) == survived:
                raise Killed
            return replace(path, target)

        try:
            with monkeypatch.context() as patch:
                patch.setattr(Path, "replace", replace_or_die)
                claim_for(second, folder)
            break
        except Killed:
            claim_for(second, folder)
            assert kept(folder) == kept(whole)
    assert survived >= 2
    (folder / "study.toml").write_text(second + "# Mine\n")
    with pytest.raises(InputError, match="has been edited"):
        claim_for(second, folder)
