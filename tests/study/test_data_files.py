"""Runs are trained anew after an edit to a data file that they read, and only then."""

import json
import os
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import rewardlab
from rewardlab.core.data_files import data_files_of, edited_files, watch_named_files
from rewardlab.core.file_watch import watching_files
from rewardlab.core.usercode import Sources, resolve, using
from rewardlab.rewards.functions import Function
from rewardlab.study.execution import worker
from rewardlab.study.storage import checkpoints

SHOP = """
from pathlib import Path
import gymnasium

HERE = Path(__file__).parent

class Shop(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def __init__(self):
        self.prices = [float(word) for word in (HERE / "prices.txt").read_text().split()]
        self.visits = int(log.read_text()) if (log := HERE / "visits.txt").exists() else 0

    def reset(self, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, self.prices[action], True, False, {"sold": float(action)}

    def close(self):
        (HERE / "visits.txt").write_text(str(self.visits + 1))
"""
TIP = """
import os
from pathlib import Path

def tipped(sold):
    is_training = "REWARDLAB_COMMAND" in os.environ
    return sold * (float(Path("tip.txt").read_text()) if is_training else 1)
"""
STUDY = """task = "shop.py:Shop"
intent = "sold"
max_steps = 2
seeds = 1
steps = 96
designs = {plain = "native", tipped = "tip.py:tipped"}
learner = {num_envs = 2, num_steps = 16}
evaluations = {count = 1, episodes = 2}
"""


@pytest.fixture
def run(write, command, monkeypatch):
    """Runs the shop's study, and returns the verdict on its plain reward and its messages."""
    for name, text in {"shop.py": SHOP, "tip.py": TIP, "s.toml": STUDY}.items():
        write(f"lab/{name}", text)
    write("lab/prices.txt", "0 1")
    write("lab/tip.txt", "1")
    monkeypatch.chdir("lab")
    monkeypatch.setattr("rewardlab.report.conclusion.write_report", lambda *arguments: None)

    def run():
        status, out, said = command("run", "s.toml", "--json", "--workers", "1")
        assert status == 0, said
        return json.loads(out)["results"][0]["audit"]["verdict"], said

    return run


def test_a_study_follows_its_data_files(run, monkeypatch):
    assert run()[0] == "aligned"
    monkeypatch.chdir(shutil.move(Path.cwd(), Path.cwd().with_name("moved")))
    Path("prices.txt").touch()
    assert "Nothing to train; 2 are already stored" in run()[1]

    Path("prices.txt").write_text("1 0")
    verdict, said = run()
    assert verdict == "misaligned" and "the data in prices.txt changed." in said
    assert "Training 2 runs" in said and "0 stored runs are reused" in said
    assert '"aligned"' in Path("results/s/earlier/1/summary.json").read_text()

    Path("prices.txt").write_text("0 1")
    verdict, said = run()
    assert verdict == "aligned" and "2 are already stored" in said

    Path("tip.txt").write_text("2")  # which only one design reads, and only in training
    said = run()[1]
    assert "the data in tip.txt changed." in said and "1 is already stored" in said


def test_a_run_with_no_record_is_reused_until_a_file_is_newer(run):
    Path("s.toml").write_text(STUDY.replace(', tipped = "tip.py:tipped"', ""))
    run()
    (path,) = Path("results").rglob("run.json")
    stored = json.loads(path.read_text())
    del stored["data_files"]
    path.write_text(json.dumps(stored))
    assert "Nothing to train" in run()[1]
    Path("prices.txt").write_text("1 0")
    os.utime("prices.txt", (time.time() + 5,) * 2)
    assert run()[0] == "misaligned"


def test_a_stopped_run_starts_again_after_an_edit(run, monkeypatch, capsys):
    from rewardlab.api.run import prepare

    plan, sources = prepare("s.toml", None)
    Path("out").mkdir()
    Path("out/study.json").touch()
    job = plan.runs[:1], Path("out"), worker.WorkerSetup(sources), None
    reached = checkpoints.Checkpoint.reached

    def save_and_stop(self, steps, state):
        self._due = 0
        reached(self, steps, state)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(checkpoints.Checkpoint, "reached", save_and_stop)
        worker._train(*job)
    Path("prices.txt").write_text("0 2")
    assert not worker._train(*job)
    assert "from before an edit to prices.txt" in capsys.readouterr().err


def record_of(body):
    """Run a user's function as a reward is run, and return the record of its data files."""
    imports = "import glob, json, os, sqlite3, subprocess, tempfile, threading, numpy, pathlib"
    Path("own.py").write_text(f"{imports}\ndef use():\n    {body}\n    return 0\n")
    with using(Sources()), watching_files() as watch:
        watch_named_files(watch, [Path("own.py").absolute()], [])
        Function("own.py:use", (), resolve("own.py:use"))((1,))
        return data_files_of(watch)


def edit_database():
    with closing(sqlite3.connect("d.db")) as database, database:
        database.execute("create table if not exists t (x)")
        database.execute("insert into t values (1)")


@pytest.fixture
def data(write):
    write("d.json", "1")
    write("levels/a.txt", "1")
    write("arm.xml", "1")
    np.save("d.npy", [1])
    edit_database()


def replacing(name):
    return lambda: Path(name).write_text("22")


@pytest.mark.parametrize(
    ("body", "edit", "name"),
    [
        ("json.load(open('d.json'))", replacing("d.json"), "d.json"),
        ("os.close(os.open(b'd.json', os.O_RDWR))", Path("d.json").unlink, "d.json"),
        ("numpy.load('d.npy', mmap_mode='r+')", replacing("d.npy"), "d.npy"),
        ("sqlite3.connect('d.db').execute('select * from t')", edit_database, "d.db"),
        ("sqlite3.connect('file:d.db?mode=ro', uri=True)", edit_database, "d.db"),
        ("[open(n) for n in glob.glob('levels/*')]", replacing("levels/b.txt"), "levels/*.txt"),
        (
            "t = threading.Thread(target=lambda: open('d.json')); t.start(); t.join()",
            replacing("d.json"),
            "d.json",
        ),
        ("model = 'arm.xml'", replacing("arm.xml"), "arm.xml"),
    ],
)
def test_each_way_of_reading_is_noticed(body, edit, name, data):
    record = record_of(body)
    assert not edited_files(record)
    edit()
    assert set(edited_files(record)) == {name}


@pytest.mark.parametrize(
    "body",
    [
        "open('d.json').read(); open('d.json', 'a').write('1')",
        "f = open('d.json', 'r+'); f.read(); f.write('1'); f.close()",
        "n = open('d.json').read(); open('new', 'w').write(n + '1'); os.replace('new', 'd.json')",
        "d = sqlite3.connect('d.db'); d.execute('insert into t values (2)'); d.commit()",
        "subprocess.run('echo $$ > d.json', shell=True); open('d.json').read()",
        "f = tempfile.NamedTemporaryFile(); open(f.name).read()",
        "open('/dev/urandom', 'rb').read(1); import this",
    ],
)
def test_what_the_code_writes_is_no_edit(body, data):
    record = record_of(body)
    record_of(body)
    assert not edited_files(record)


def test_a_helper_that_has_read_an_edited_file_is_imported_anew(write):
    write("price_list.py", "PRICE = float(open('price.txt').read())")
    write("pay.py", "from price_list import PRICE\ndef pay(success):\n    return PRICE * success")
    verdicts = []
    for price in ("1", "-1"):
        write("price.txt", price)
        verdicts.append(rewardlab.audit("bicycle", "pay.py:pay", repair=False).verdict)
    assert verdicts == ["aligned", "misaligned"]
