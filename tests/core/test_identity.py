"""A run's identity covers all of the user's code that it imports, and nothing else."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import rewardlab
from rewardlab.core.fingerprints import fingerprint, has_changed
from rewardlab.core.usercode import Sources, using

WALK = """
import gymnasium
from .settings import PAY

class Walk(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, PAY, False, False, {}
"""
PACKAGE = {
    "myenvs/__init__.py": "import gymnasium\n"
    "gymnasium.register('Walk-v0', 'myenvs.walk:Walk', max_episode_steps=3)",
    "myenvs/walk.py": WALK,
    "myenvs/settings.py": "PAY = 1",
    "myenvs/unrelated.py": "PAY = 1",
}


def digest(text, **objects):
    with using(Sources(objects=objects)):
        return fingerprint(text)


@pytest.mark.parametrize(
    ("edited", "matters"), [("walk", True), ("settings", True), ("unrelated", False)]
)
def test_a_package_is_followed_through_its_entry_point(edited, matters, write):
    for name, text in PACKAGE.items():
        write(name, text)
    before = digest("myenvs:Walk-v0")
    write(f"myenvs/{edited}.py", PACKAGE[f"myenvs/{edited}.py"] + "\n# edited")
    assert (digest("myenvs:Walk-v0") != before) == matters


def test_seeds_of_an_edited_package_never_join_the_old_ones(write):
    for name, text in PACKAGE.items():
        write(name, text)
    write(
        "s.toml", 'task = "myenvs:Walk-v0"\nsteps = 1\ndesigns.a = "native"\nlearner.num_steps = 4'
    )

    def run(seeds):
        arguments = [sys.executable, "-m", "rewardlab", "run", "s.toml", "--seeds", seeds]
        return subprocess.run(arguments, capture_output=True, text=True)

    assert run("1").returncode == 0
    write("myenvs/settings.py", "PAY = 20")
    said = run("2").stderr
    assert "the task's code changed" in said and "Training 2 runs" in said


@pytest.mark.parametrize(
    "source",
    [
        "import helper",
        "from helper import K",
        "def f():\n    import helper",
        "import middle",
        "from space import inner",
        "import importlib\nimportlib.import_module('helper')",
        "import importlib\nimportlib.import_module('hel' + 'per')",
        "import runpy\nrunpy.run_path('helper.py')",
    ],
)
def test_a_file_is_followed_through_any_import(source, write):
    for name in ("middle.py", "space/inner.py"):
        write(name, "import helper")
    write("own.py", source)
    digests = set()
    for value in (1, 2):
        write("helper.py", f"K = {value}")
        digests.add(digest("own.py:f"))
    assert len(digests) == 2


def test_a_moved_project_keeps_its_identity(write):
    for folder in "ab":
        write(f"{folder}/own.py", "import helper")
        write(f"{folder}/helper.py", "K = 1")
    assert digest("a/own.py:f") == digest("b/own.py:f")


@pytest.mark.parametrize(
    "cell",
    [
        "helper = np.vectorize(lambda x: x * 3)",
        "helper = np.frompyfunc(lambda x: x * 3, 1, 1)",
        "@functools.cache\ndef helper(x): return x * 3",
        "@functools.singledispatch\ndef helper(x): return x * 3",
        "class A:\n    @functools.cached_property\n    def k(self): return 3\n"
        "helper = lambda x: A().k",
        "box = types.SimpleNamespace(f=lambda x: x, k=3)\nhelper = lambda x: box.f(x) * box.k",
    ],
)
def test_a_notebooks_function_is_read_through_whatever_holds_it(cell):
    def of(text, call=False):
        namespace = {"__name__": "notebook"}
        exec(f"import functools, types, numpy as np\n{text}\nf = lambda x: helper(x)", namespace)
        if call:
            namespace["f"](1)
        return digest("python:f", **{"python:f": namespace["f"]})

    assert of(cell) == of(cell, call=True) != of(cell.replace("3", "4"))


def test_a_notebooks_function_brings_the_files_that_it_imports(write):
    write("far_helper.py", "K = 1")
    namespace = {"__name__": "notebook"}
    exec("def f(x):\n    import far_helper\n    return far_helper.K", namespace)
    with using(Sources(objects={"python:f": namespace["f"]})):
        before = fingerprint("python:f")
        assert not has_changed("python:f", before)
        write("far_helper.py", "K = 22")
        assert has_changed("python:f", before) and fingerprint("python:f") != before


def test_an_audit_never_runs_a_helper_of_an_earlier_edit_or_another_folder(write):
    def value(folder, weight):
        write(f"{folder}/weights.py", f"K = {weight}")
        write(f"{folder}/own.py", "from weights import K\ndef f(success): return K * success")
        return rewardlab.audit("bicycle", f"{folder}/own.py:f", gamma=1).value

    assert [value("a", 1), value("a", 22), value("b", 3)] == [1, 22, 3]


def test_the_callers_import_path_is_left_as_it_was(write, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    before = list(sys.path)
    write("own.py", "def f(success): return success")
    rewardlab.make("bicycle", "own.py:f")
    assert sys.path == before


def test_a_folder_never_mixes_compiled_and_adapted_runs(write, command):
    write("s.toml", 'task = "MiniGrid-Empty-5x5-v0"\nsteps = 1\ndesigns.a = "success"\nseeds = 1')
    assert command("run", "s.toml")[0] == 0
    study = json.loads(Path("results/s/study.json").read_text())
    study["paths"] = dict.fromkeys(study["paths"], "the Gymnasium adapter, because of a patch")
    write("results/s/study.json", json.dumps(study))
    status, _, error = command("run", "s.toml", "--seeds", "2")
    assert status == 0 and "how this release simulates the task changed" in error
    assert "Training 2 runs" in error and "Training" not in command("run", "results/s")[2]


FILE = """import numpy as np
SCALE = 2

def helper(x):
    return SCALE * x

def pay(success):
    return helper(np.abs(success))

def other(moved):
    return moved
"""


@pytest.mark.parametrize(
    ("old", "new", "matters"),
    [
        ("return moved", "return -moved\n\nimport math\nK = 3\ndef new(x, c=1): return K", False),
        ("\ndef pay", "\n# A remark.\ndef pay", False),
        ("SCALE = 2", "SCALE = 3", True),
        ("SCALE * x", "x", True),
        ("import numpy as np", "import cmath as np", True),
        ("return moved", "return moved\nSCALE += 1", True),
        ("return moved", "return moved\ndef helper(x): return 0", True),
        ("return moved", "return moved\nK = np.seterr(all='raise')", True),
        ("def other(moved)", "def other(moved=np.random.seed(1))", True),
        ("def other", "@np.vectorize\ndef other", True),
    ],
)
def test_only_what_a_function_can_reach_counts(old, new, matters, write):
    write("r.py", FILE)
    before = digest("r.py:pay")
    write("r.py", FILE.replace(old, new))
    assert (digest("r.py:pay") != before) == matters


@pytest.mark.parametrize("way", ['globals()["oth" + "er"]', "__import__('back').use"])
def test_a_function_that_is_reached_in_a_roundabout_way_counts(way, write):
    write("back.py", "import r\ndef use(x):\n    return r.other(x)")
    source = FILE.replace("return helper(", f"return {way}(")
    write("r.py", source)
    before = digest("r.py:pay")
    write("r.py", source.replace("return moved", "return -moved"))
    assert digest("r.py:pay") != before
