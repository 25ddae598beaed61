"""An error's advice is one that would work."""

import gzip
from pathlib import Path

import pytest

from rewardlab.core.errors import InputError, unknown
from rewardlab.tasks.loading import load_task

TABLE = "state,action,next_state,done,success\na,go,,1,1\n"
PARQUET = b"PAR1\x15\x04\x15\xe0\x00\x00\xff\x92PAR1"


def refusal(task):
    with pytest.raises(InputError) as raised:
        load_task(task, {"max_steps": 5})
    return str(raised.value)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("t.parquet", PARQUET, "a Parquet file cannot be read"),
        ("t.xlsx", b"PK\x03\x04\x00\xff", "a spreadsheet cannot be read"),
        ("t.csv.gz", gzip.compress(TABLE.encode()), "a compressed file cannot be read"),
        ("t.csv", PARQUET, "binary data cannot be read"),
        ("t.npy", b"\x93NUMPY\x01\x00v\x00", "binary data cannot be read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_binary_file_is_not_to_be_encoded_anew(name, content, words, write, command):
    Path(name).write_bytes(content)
    for said in (refusal(name), command("run", name)[2]):
        assert words in said and "CSV" in said and "UTF-8" not in said


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_text_in_another_encoding_is_to_be_saved_as_utf_8(encoding, write):
    Path("t.csv").write_bytes(TABLE.replace("a,go", "é,go").encode(encoding))
    assert refusal("t.csv").endswith("save it as UTF-8")


@pytest.mark.parametrize(
    ("task", "words"),
    [
        ("PointMaze_UMaze-v3", "as in gymnasium_robotics:PointMaze_UMaze-v3"),
        ("MiniWorld-FourRooms-v0", "as in MODULE:MiniWorld-FourRooms-v0"),
        ("json:Snake-v0", "importing json does not register it"),
        ("gone.parquet", "there is no such file"),
        ("study.toml", "it is a study"),
        (".", "it is a folder"),
    ],
)
def test_an_unknown_task_is_not_corrected_to_another(task, words, write):
    said = refusal(task)
    assert words in said and "did you mean" not in said and "Swimmer" not in said


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("bycicle", "bicycle"), ("Taxi-v3", "Taxi-v4"), ("DoorKey-5x5", "MiniGrid-DoorKey-5x5-v0")],
)
def test_a_slip_in_a_tasks_name_is_corrected(typed, meant):
    assert refusal(typed).endswith(f"did you mean {meant!r}?")


def test_a_name_that_is_like_none_gets_the_choices():
    assert str(unknown("fact", "speed", ["stepped"])).endswith("the choices are stepped")
    assert str(unknown("fact", "speed", [])) == "unknown fact 'speed'"


@pytest.mark.parametrize(
    ("files", "target", "words"),
    [
        (["d/design.json", "d/design.toml"], "d", "or run d/design.toml"),
        (["d/design.json"], "d", "`rewardlab design`; repeat that command"),
        (["results/a/study.json"], "results", "run results/a"),
        (["a/study.json", "a/runs/x"], "a/runs", "run a"),
        (["a/study.json"], "a/study.json", "run its folder, a"),
        (["lab/mine.toml"], "lab", "run lab/mine.toml"),
        (["env.py"], "env.py:Mine", "is not a study"),
        ([], "CartPole-v1", "is not a study"),
    ],
)
def test_run_says_what_to_run_in_place_of_what_is_no_study(files, target, words, write, command):
    for name in files:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        write(name, "{}")
    status, _, said = command("run", target)
    assert status == 2 and words in said


@pytest.mark.parametrize("out", ["notes", "notes/a/b"])
@pytest.mark.parametrize(
    "arguments", [["run", "bicycle"], ["train"], ["explore", "1"], ["reproduce"]], ids=str
)
def test_a_file_in_the_way_of_the_results_is_refused_first(arguments, out, write, command):
    write("notes", "mine")
    status, _, said = command(*arguments, "--out", out)
    assert (status, len(said.splitlines())) == (2, 1) and "is a file; choose a folder" in said
