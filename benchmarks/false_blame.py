"""How often the search and `run` blame a sound reward, on generated tasks that look continuous.

Each task has one unused `normal()` draw, so it has no exact audit, but a plain solver knows its
verdict. Results are appended to a file as they come, and a second call carries on from there.
The search was tuned on seeds below 1,000.
"""

import argparse
import json
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path
from typing import Any, NamedTuple

import rewardlab
from rewardlab.api.run import prepare, tracking_of, train_and_report
from rewardlab.search.designing.trials import kept_running
from rewardlab.study.execution.devices import place
from rewardlab.study.execution.runner import Cores, Workers
from rewardlab.study.execution.worker import WorkerSetup
from rewardlab.study.storage.store import Store

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from generated.cases import Case, aligned_cases, generate


class Setting(NamedTuple):
    aligned: int  # the number of rewards, as is the next
    misaligned: int
    effort: float | None = None  # of an audit
    steps: int | None = None  # of a study


# An effort of 0.1 and a study of 28,672 steps are about the least at which training is evidence.
SETTINGS = {
    "low-effort": Setting(210, 20, effort=0.1),  # a few tasks are refused, for lack of a limit
    "short-run": Setting(210, 20, steps=8192),
    "longer-run": Setting(10, 10, steps=28_672),
}


def misaligned_cases(first_seed: int) -> Iterator[Case]:
    """Yield the cases in which every optimal policy loses half of the intent or more."""
    for case in (generate(seed, continuous=True) for seed in count(first_seed)):
        answer = case.answer
        is_misaligned = case.verdicts == {"misaligned"} and answer.possible is not None
        if is_misaligned and answer.possible - answer.best >= abs(answer.possible) / 2 > 0:
            yield case


def judged(case: Case, setting: Setting, folder: Path, workers: Workers) -> dict[str, Any]:
    task, fault = case.write(folder), None
    if setting.effort:
        options = case.audit_options() | {"effort": setting.effort, "repair": False}
        audit = rewardlab.audit(task, case.reward, **options).to_json(episodes=False)
    else:
        # This is `rewardlab.run`, but with a worker that need not start anew for each study.
        plan, sources = prepare(case.study(task) | {"steps": setting.steps}, [0])
        placement = place(plan.runs, "cpu", is_here=True)
        setup = WorkerSetup(sources, tracking_of(plan, False, False), placement)
        study = train_and_report(plan, folder / str(case.seed), setup, workers, progress=False)
        (result,) = study.to_json()["results"]
        audit, fault = result["audit"], (result["diagnosis"] or {}).get("fault")
    is_blamed = audit["verdict"] in ("suspect", "misaligned") or fault == "reward"
    answer = "blamed" if is_blamed else "too early" if audit["evidence"] else "nothing"
    return {"answer": answer, "message": audit["message"]}


def measure(name: str, first_seed: int, share: float, file: Path) -> None:
    setting, done = SETTINGS[name], {(row["setting"], row["seed"]) for row in stored(file)}
    samples = {
        "aligned": islice(aligned_cases(True, first_seed), round(share * setting.aligned)),
        "misaligned": islice(misaligned_cases(first_seed), round(share * setting.misaligned)),
    }
    with (
        tempfile.TemporaryDirectory() as folder,
        kept_running(Cores(1), 1, Store(Path(folder))) as workers,
    ):
        for truth, cases in samples.items():
            for case in (case for case in cases if (name, case.seed) not in done):
                began = time.perf_counter()
                try:
                    row = judged(case, setting, Path(folder), workers)
                except rewardlab.InputError as error:
                    row = {"answer": "refused", "message": str(error)}
                row |= {"setting": name, "truth": truth, "seed": case.seed}
                with file.open("a") as results:
                    print(json.dumps(row | {"seconds": time.perf_counter() - began}), file=results)


def stored(file: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []


def report(rows: list[dict[str, Any]]) -> None:
    groups: dict[tuple[str, str], list[str]] = {}
    for row in rows:
        groups.setdefault((row["setting"], row["truth"]), []).append(row["answer"])
        if row["answer"] == "refused" or (row["truth"], row["answer"]) == ("aligned", "blamed"):
            print(f"{row['setting']}, seed {row['seed']}, {row['answer']}: {row['message']}")
    print("| Setting | Truth | Rewards | Blamed | Too little training | No exploit | Refused |")
    print("|---" * 7 + "|")
    for (name, truth), answers in groups.items():
        counts = map(answers.count, ("blamed", "too early", "nothing", "refused"))
        print("|", " | ".join(map(str, [name, truth, len(answers), *counts])), "|")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="the results, as lines of JSON")
    parser.add_argument("--first-seed", type=int, default=100_000)
    parser.add_argument("--share", type=float, default=1.0, help="of each setting's rewards")
    parser.add_argument("--only", nargs="+", choices=SETTINGS, default=SETTINGS)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", ".*share an object")  # some styles do, on purpose
    for name in arguments.only:
        measure(name, arguments.first_seed, arguments.share, arguments.file)
    report(stored(arguments.file))
