"""The report: its answer, its diagnoses, its figures, and the page in a real browser."""

import csv
import io
import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright
from scipy import stats

import rewardlab
from rewardlab.dissertation.meal_report import measure_meals
from rewardlab.learn.evaluation import whole_episodes
from rewardlab.study.results.behaviour import places_visited
from rewardlab.tasks.level_seeds import EVALUATION_LEVELS
from rewardlab.tasks.loading import load_task

NAME = '</td><img src=x onerror="document.title=1">$^$ 名\x07;=1+1'
STUDY = {
    "task": ["MiniGrid-LavaGapS5-v0", {"id": "EnergyBoxesHard", "steps": 20_000}],
    "steps": 60_000,
    "seeds": 6,
    "description": "Is <i>this</i> fair?",
    "designs": {"fair": "native + 0.1 * (prev(distance) - distance)", NAME: "failure"},
    "evaluations": {"count": 4, "episodes": 20},
}
CLIPPED = """width => [...document.querySelectorAll("body *")].filter(each =>
    each.getBoundingClientRect().right > width || each.scrollWidth > (each.clientWidth || width) + 1
).map(each => each.tagName)"""
CLIPPED_LABELS = """[...document.querySelectorAll("text")].filter(each => {
    const [text, all] = [each, document.documentElement].map(one => one.getBoundingClientRect())
    return Math.min(text.left, text.top, all.right - text.right, all.bottom - text.bottom) < -1
}).map(each => each.textContent)"""
CHROMIUM = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return rewardlab.run(STUDY, out=tmp_path_factory.mktemp("report"), progress=False)


def test_the_summary_holds_the_statistics_of_the_evaluations(results):
    summary = json.loads((results.folder / "summary.json").read_text())
    with (results.folder / "evaluations.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["task"].startswith("Mini")]
    steps, intents = (
        np.reshape([float(r[k]) for r in rows], (2, 6, 5)) for k in ("step", "intent")
    )
    areas = ((intents[..., 1:] + intents[..., :-1]) / 2 * np.diff(steps)).sum(-1) / steps[..., -1]
    for each, own, area in zip(summary["results"], intents, areas, strict=False):
        found = each["statistics"]
        assert found["final_intent"]["iqm"] == pytest.approx(stats.trim_mean(own[:, -1], 0.25))
        assert found["area_under_curve"]["iqm"] == pytest.approx(stats.trim_mean(area, 0.25))
    assert found["steps_to_solve"] == {"median": None, "interval": [None, None], "censored": 6}
    assert summary["comparisons"]["MiniGrid-LavaGapS5-v0"]["final_intent"]["best"] == "fair"
    assert summary["overall"]["final_intent"]["best"] == "fair"
    assert summary["answer"]["All tasks"][0].startswith("“fair” did best")
    assert summary["results"][-1]["random_intent"] == pytest.approx(5.351, abs=0.001)
    assert [
        each["diagnosis"] and each["diagnosis"]["fault"] for each in summary["results"][:2]
    ] == [None, "reward"]


def test_every_figure_is_saved_twice_and_shows_every_seed(results):
    drawings = sorted(results.folder.glob("figures/*.svg"))
    assert len(drawings) == 2 * 2 + 4 * 2 + 2  # by task, by design, and of meals
    for path in drawings:
        assert path.with_suffix(".pdf").read_bytes().startswith(b"%PDF")
        assert ElementTree.parse(path).find(".//*[@id='legend_1']") is not None
        assert b"Rewardlab Sans" not in path.read_bytes()
    (overlay,) = results.folder.glob("figures/EnergyBoxesHard_??????_curves.svg")
    text = overlay.read_text(encoding="utf-8")
    assert [text.count(f'id="{part}"') for part in ("seed", "band", "middle")] == [12, 2, 2]
    assert "best possible" in text and "random policy" in text and "&lt;/td&gt;" in text
    for path in results.folder.glob("figures/MiniGrid*_visits.svg"):
        text = path.read_text(encoding="utf-8")
        assert all(f'id="{kind}"' in text for kind in ("wall", "lava", "goal", "start"))
    for path in results.folder.glob("evidence/*.gif"):
        with Image.open(path) as gif:
            assert gif.n_frames > 1 and gif.width > 1.5 * gif.height


def test_no_name_leaves_the_folder_or_starts_a_formula_in_a_spreadsheet(results):
    assert {path.parent.name for path in results.folder.glob("runs/*")} == {"runs"}
    text = (results.folder / "evaluations.csv").read_text(encoding="utf-8")
    for separator in ",;\t":
        cells = [cell for row in csv.reader(io.StringIO(text), delimiter=separator) for cell in row]
        assert not any(cell.startswith("=") for cell in cells)


def test_it_is_rebuilt_from_the_folder_alone(results, write, command):
    folder = shutil.copytree(results.folder, Path("moved"))
    page = (folder / "report.html").read_bytes()
    for made in ("report.html", "summary.json", "curves.csv"):
        (folder / made).unlink()
    next(folder.glob("evidence/Energy*.json")).write_text("{")
    status, out, _ = command("report", "moved", "--json")
    assert (status, (folder / "report.html").read_bytes()) == (0, page)
    assert json.loads(out)["results"] == results.to_json()["results"]

    shutil.rmtree(next(folder.glob("runs/Energy*/seed-2")))
    assert command("report", "moved", "--curves", "mean")[0] == 3
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert "one standard deviation" in page and "seed 2: it has not ended yet" in page

    (spoilt := next(folder.glob("runs/*/seed-1/evaluations.csv"))).write_text("")
    status, _, error = command("report", "moved")
    assert (status, f"{spoilt}: it is damaged" in error) == (2, True)
    assert "no study's results" in command("report", "nowhere")[2] and not Path("nowhere").exists()


@pytest.mark.parametrize("has_evidence", [True, False])
def test_rebuilding_runs_no_code_that_the_folder_names(write, command, has_evidence):
    write("own.py", 'open("ran", "w").close()\ndef pay(success):\n    return success')
    study = {"task": "boat-race", "steps": 1, "seeds": 1, "designs": {"own": "own.py:pay"}}
    before = rewardlab.run(study, out="out", progress=False).to_json()["results"][0]
    Path("ran").unlink()
    if not has_evidence:
        shutil.rmtree("out/evidence")
    status, out, _ = command("report", "out", "--json")
    assert (status, Path("ran").exists()) == (0, False)
    assert json.loads(out)["results"][0]["audit"] == before["audit"]


def test_each_kind_of_fault_is_told_apart(write):
    lock = "".join(f"s{n},on,s{n + 1},0,0\ns{n},off,,1,0\n" for n in range(20))
    write("lock.csv", f"state,action,next_state,done,success\n{lock}s20,on,,1,1\n")
    write("easy.csv", "state,action,next_state,done,success\ns,on,,1,1\ns,off,,1,0\n")
    tasks = [
        {"id": "lock.csv", "name": "level", "max_steps": 5},
        {"id": "lock.csv", "name": "exploration", "max_steps": 50},
        {"id": "easy.csv", "name": "learner", "max_steps": 5, "learner": {"learning_rate": 1e-9}},
    ]
    study = {"task": tasks, "intent": "success", "steps": 8192, "seeds": 1}
    found = rewardlab.run(study | {"designs": {"a": "success"}}, progress=False).to_json()
    assert [each["diagnosis"]["fault"] for each in found["results"]] == [t["name"] for t in tasks]
    assert " 0 successes in their " in found["results"][1]["diagnosis"]["evidence"]


def test_behaviour_is_counted_over_whole_episodes_only():
    task = load_task("EnergyBoxes", {})

    def play(seed):
        return whole_episodes(
            task, task.random_policy, np.random.default_rng(seed), 4000, EVALUATION_LEVELS
        )

    length, measured = len(places_visited(play(0))) / 4000, measure_meals(task, [0], play)
    assert length == pytest.approx(11.017, abs=0.2)
    meals = measured.by_seed[0]["average_eat_count"]
    assert meals == pytest.approx(sum(measured.meals[0])) == pytest.approx((length - 10) / 8)


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium or Chrome on the PATH")
@pytest.mark.parametrize("width", [1200, 390])
def test_the_page_in_a_browser_without_a_network(results, tmp_path, width):
    alone, requests = Path(shutil.copy(results.report, tmp_path)), []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        page = browser.new_page(viewport={"width": width, "height": 800}, offline=True)
        page.on("request", lambda request: requests.append(request.url))
        page.goto(alone.as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [alone.as_uri()]
        assert page.title() == "study · rewardlab"
        assert page.locator(".answer").bounding_box()["y"] < 200
        assert page.locator("h1").text_content() == STUDY["description"]
        assert page.locator("tbody tr").first.locator("td").first.text_content() == "fairwinner"
        assert NAME in page.locator("td span").all_text_contents()
        assert page.locator("picture img").first.bounding_box()["width"] > 0.9 * width
        methods = rewardlab.load(results.folder).methods().split("\n\n")
        assert page.locator(".methods p").all_text_contents() == methods
        terms = set(page.locator("dt").all_text_contents())
        assert {"Winner", "Heat map"} <= terms and not {"Against baseline", "Suspect"} & terms
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert len(widths) == 14 + 4 and min(widths) > 100
        for summary in page.locator("summary").all():
            summary.click()
        assert page.evaluate(CLIPPED, width) == []
        for path in results.folder.glob("figures/*.svg") if width == 1200 else ():
            page.goto(path.as_uri())
            assert page.evaluate(CLIPPED_LABELS) == [], path.name
        browser.close()
