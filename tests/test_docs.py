"""Follows each page of the manual as a reader would, and checks its links.

Training is shortened, and what a command prints after shortened training is not compared. With
REWARDLAB_FULL_DOCS=1, the examples run as written and all their output is compared.
"""

import os
import pickle
import re
import shutil
import tomllib
from concurrent.futures import Future
from contextlib import nullcontext
from dataclasses import replace
from importlib.util import find_spec
from itertools import islice
from pathlib import Path

import manual
import pytest
import typer
from manual import PAGES, ROOT, name_of

import rewardlab
from rewardlab.analysis.nonstationary import audit_reward
from rewardlab.api import run as run_api
from rewardlab.cli.main import app
from rewardlab.dissertation import experiment_files
from rewardlab.report import conclusion, evidence
from rewardlab.search import hunt
from rewardlab.search.designing import brief, designer
from rewardlab.study.execution import runner
from rewardlab.study.results import audits
from rewardlab.study.spec.plan import plan_study

IN_FULL = os.environ.get("REWARDLAB_FULL_DOCS") == "1"
FEW_STEPS, FEW_CANDIDATES = 4096, 2
VERDICT_STATUSES = {0, 1, 3}
# An outlook on which the trial runs disagree may come out otherwise on another processor.
A_CLOSE_CALL = re.compile(r" \(may not be learnt\)|, but may not be learnt.*")


class Reader:
    """Follows the examples of one page, in one folder and one Python session."""

    def __init__(self, page, command):
        self.page, self.command = page, command
        self.session = {"__name__": "__main__"}
        self.was_shortened = False

    def follow(self, block):
        if block.save_as:
            Path(block.save_as).write_text(block.text, "utf-8")
        elif block.quotes:
            assert block.text == (ROOT / block.quotes).read_text("utf-8")
        elif block.language == "python":
            self.run_python(block.text)
        elif block.language == "toml":
            self.check_study(block.text)
        elif block.language in ("sh", "console"):
            for words, shown in manual.commands(block):
                self.type_in(words, shown)

    def run_python(self, text):
        code = compile(text, name_of(self.page), "exec")
        if "import pandas" not in text or find_spec("pandas"):  # which rewardlab does not need
            exec(code, self.session)

    def check_study(self, text):
        """Planning a study checks all its keys, and tries its formulas on random steps."""
        Path("example.toml").write_text(text, "utf-8")
        assert run_api.prepare("example.toml", None)[0].runs
        if IN_FULL:
            assert not rewardlab.run("example.toml", out="example", progress=False).unfinished
            shutil.rmtree("example")

    def type_in(self, words, shown):
        program, *arguments = words
        if Path(program).name != "rewardlab":
            check_other_program(Path(program).name, arguments)
        elif any(each.startswith("[") for each in arguments):
            check_synopsis(arguments)
        elif self.cannot_run(arguments):
            check_parses(arguments)
        else:
            self.run(arguments, shown)

    def cannot_run(self, arguments):
        """These need other machines, or repeat a whole experiment."""
        is_experiment = self.page.parent.name == "experiments" or self.page.stem == "performance"
        elsewhere = {"--cluster", "--wandb"} & {*arguments}
        return is_experiment or elsewhere or arguments[0] in ("explore", "reproduce")

    def run(self, arguments, shown):
        self.was_shortened = False
        status, out, err = self.command(*arguments)
        said = f"rewardlab {' '.join(arguments)}\n{err}{out}"
        assert status in (VERDICT_STATUSES if arguments[0] == "audit" else {0}), said
        assert not (status and re.search("^error:", err, re.MULTILINE)), said
        for line in () if self.was_shortened else shown:
            if not IN_FULL:
                line = A_CLOSE_CALL.sub("...", line)
            assert manual.is_printed(line, err + out), f"{line!r} is not printed by {said}"


def check_other_program(program, arguments):
    if program == "pip":
        extras = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
        asked = re.fullmatch(r"\.(?:\[(.*)\])?", arguments[-1])
        assert asked and {*filter(None, (asked[1] or "").split(","))} <= {
            *extras["optional-dependencies"]
        }
    elif program in ("python", "python3"):
        assert arguments[:2] == ["-m", "venv"] or (ROOT / arguments[0]).is_file()
    else:
        assert program in ("pytest", "source")


def check_synopsis(arguments):
    options = typer.main.get_command(app).commands[arguments[0]].params
    known = {name for each in options for name in each.opts + each.secondary_opts}
    assert {*re.findall(r"--[\w-]+", " ".join(arguments))} <= known


def check_parses(arguments):
    name, *rest = arguments
    parsed = typer.main.get_command(app).commands[name].make_context(name, rest)
    if name == "run":
        assert run_api.is_built_in(parsed.params["study"]) or Path(parsed.params["study"]).exists()


def shorten_training(reader, monkeypatch):
    def short_plan(study, seeds):
        reader.was_shortened = True
        plan, runs = plan_study(study, seeds), []
        for run in plan.runs:
            learner = run.learner.model_copy(update={"total_timesteps": FEW_STEPS})
            evaluations = run.evaluations.model_copy(update={"count": 1, "episodes": 2})
            runs.append(run.model_copy(update={"learner": learner, "evaluations": evaluations}))
        return replace(plan, runs=runs)

    def short_search(pool, spec, steps, *rest, whole=hunt.trained_round):
        reader.was_shortened = True
        return whole(pool, spec, 1, *rest)

    def few_candidates(self, whole=designer.Designer._candidates):
        candidates, unit = whole(self)
        return [*islice(filter(self.is_safe, candidates), FEW_CANDIDATES)], unit

    def on_one_level(request):
        if request.task.varies_by_level:
            request = replace(request, options=request.options.model_copy(update={"levels": 1}))
        return audit_reward(request)

    for module in (designer, audits):
        monkeypatch.setattr(module, "audit_reward", on_one_level)
    for module in (brief, experiment_files):
        monkeypatch.setattr(module, "plan_study", short_plan)
    monkeypatch.setattr(run_api, "plan_study", lambda study, seeds: short_plan(study, seeds[:1]))
    monkeypatch.setattr(hunt, "trained_round", short_search)
    monkeypatch.setattr(hunt, "_ROUNDS", hunt._ROUNDS[:1])
    monkeypatch.setattr(designer.Designer, "_candidates", few_candidates)


def skip_workers_and_drawing(monkeypatch):
    """Starting workers and drawing would take most of the time, and have tests of their own."""

    def submit(job, environment):
        future = Future()
        future.set_result(pickle.loads(job)())
        return future

    monkeypatch.setattr(runner, "local_workers", lambda count: nullcontext(submit))
    monkeypatch.setattr(conclusion, "write_report", lambda *arguments: None)
    monkeypatch.setattr(evidence, "save_agent_animation", lambda *arguments: None)


@pytest.mark.parametrize("page", [each for each in PAGES if any(manual.blocks(each))], ids=name_of)
def test_a_page_s_examples_work(page, command, write, monkeypatch):
    shutil.copytree(ROOT / "examples", "examples")
    monkeypatch.setenv("COLUMNS", "1000")  # so that no line of output is wrapped
    reader = Reader(page, command)
    if not IN_FULL:
        shorten_training(reader, monkeypatch)
        skip_workers_and_drawing(monkeypatch)
    for block in manual.blocks(page):
        reader.follow(block)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name_of)
def test_every_link_resolves(page):
    def resolves(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in manual.anchors(target))

    assert [link for link in manual.links(page) if not resolves(link)] == []


def test_the_readme_links_to_every_page():
    linked = {(ROOT / link.partition("#")[0]).resolve() for link in manual.links(PAGES[0])}
    assert [name_of(page) for page in PAGES[1:] if page.resolve() not in linked] == []


def test_every_page_that_the_source_names_exists():
    sources = " ".join(path.read_text("utf-8") for path in ROOT.glob("src/**/*.py"))
    named = set(re.findall(r"docs/[\w/-]+\.md", sources))
    assert named and named <= set(map(name_of, PAGES))


def test_the_python_page_names_the_whole_api():
    page = (ROOT / "docs/reference/python.md").read_text("utf-8")
    assert [name for name in rewardlab.__all__ if f"`{name}`" not in page] == []
