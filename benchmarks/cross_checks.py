"""Every interface against the known answers of generated cases.

Each case's outcomes are appended to a file, so the same command carries on a run that was stopped.
"""

import argparse
import json
import os
import sys
import time
from collections import Counter
from concurrent.futures import as_completed
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import loky

from rewardlab.study.execution.runner import worker_environment

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from generated.cases import generate
from generated.checks.table import CHECKS, interfaces_for, outcome_of

KINDS = ("right", "refused", "wrong")
CASES_TO_A_TASK = 5


def check(wanted: list[tuple[int, list[str]]]) -> list[dict[str, Any]]:
    rows = []
    for seed, interfaces in wanted:
        case = generate(seed)
        with TemporaryDirectory() as folder:
            for interface in interfaces:
                began = time.process_time()
                outcome = outcome_of(interface, case, Path(folder))._asdict()
                place = {"seed": seed, "interface": interface, "known": case.verdict}
                rows.append(place | outcome | {"seconds": round(time.process_time() - began, 3)})
    return rows


def run(seeds: range, only: str, workers: int, results: Path) -> list[dict[str, Any]]:
    results.parent.mkdir(parents=True, exist_ok=True)
    results.touch()
    rows = [json.loads(line) for line in results.read_text().splitlines()]
    rows = [row for row in rows if row["seed"] in seeds and row["interface"].startswith(only)]
    done = {(row["seed"], row["interface"]) for row in rows}
    left = []
    for seed in seeds:
        chosen = (name for name in interfaces_for(seed) if name.startswith(only))
        if missing := [name for name in chosen if (seed, name) not in done]:
            left.append((seed, missing))
    environment = worker_environment() | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with loky.ProcessPoolExecutor(workers, env=environment) as pool, results.open("a") as file:
        parts = (left[at : at + CASES_TO_A_TASK] for at in range(0, len(left), CASES_TO_A_TASK))
        for future in as_completed([pool.submit(check, part) for part in parts]):
            new = future.result()
            file.writelines(json.dumps(row) + "\n" for row in new)
            file.flush()
            rows += new
    return sorted(rows, key=lambda row: row["seed"])


def report(rows: list[dict[str, Any]]) -> None:
    counts = Counter((row["interface"], row["kind"]) for row in rows)
    print("| Interface | Right | Refused | Wrong |\n|---|---|---|---|")
    for interface in CHECKS:
        if any(cells := [counts[interface, kind] for kind in KINDS]):
            print(f"| {interface} | {' | '.join(f'{cell:,}' for cell in cells)} |")
    reasons = Counter((row["detail"], row["interface"]) for row in rows if row["kind"] == "refused")
    print("\n| Reason for a refusal | Interface | Cases |\n|---|---|---|")
    for (reason, interface), count in sorted(reasons.items()):
        print(f"| {reason} | {interface} | {count:,} |")
    if audits := [row for row in rows if row["interface"] == "audit"]:
        known = Counter(row["known"] for row in audits).most_common()
        print("\nKnown verdicts:", ", ".join(f"{count:,} {verdict}" for verdict, count in known))
        print(f"Exact verdicts: {counts['audit', 'right'] / len(audits):.1%} of {len(audits):,}")
    seconds = sum(row["seconds"] for row in rows) / len({row["seed"] for row in rows})
    print(f"CPU time: {seconds:.2f} s a case")
    for row in rows:
        if row["kind"] == "wrong":
            print(f"Wrong: case {row['seed']}, {row['interface']}: {row['detail']}")


def show(seed: int) -> None:
    case = generate(seed)
    print(case.command(case.write(Path())), case.style, f"Known verdict: {case.verdict}", sep="\n")
    print(case.answer, *(f"{start}: {answer}" for start, answer in case.levels.items()), sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=int, nargs="?", default=5000, help="how many to check")
    parser.add_argument("--first", type=int, default=0, help="the first case's seed")
    parser.add_argument("--only", default="", help="check the interfaces whose names start so")
    parser.add_argument("--workers", type=int, default=loky.cpu_count())
    parser.add_argument("--results", type=Path, default=Path("results/cross-checks.jsonl"))
    parser.add_argument("--show", type=int, metavar="SEED", help="only save and describe one case")
    options = parser.parse_args()
    if options.show is not None:
        show(options.show)
        sys.exit()
    if options.cases < 1 or not any(name.startswith(options.only) for name in CHECKS):
        parser.error(f"give at least one case, and one of the interfaces: {'; '.join(CHECKS)}")
    chosen = range(options.first, options.first + options.cases)
    outcomes = run(chosen, options.only, options.workers, options.results)
    report(outcomes)
    sys.exit(any(row["kind"] == "wrong" for row in outcomes))
