"""Ten times the usual table and study, and inputs past each limit under caps on memory and time."""

import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

GIGABYTES, SECONDS = 4, 60
HEADER = "state,action,next_state,done,success\n"
SMALL = "[learner]\nnum_envs = 4\nnum_steps = 64\n[evaluations]\nepisodes = 10\n"


def ring(states: int, actions: int = 2) -> str:
    rows = (f"{n},{a},{(n + a) % states},0,0\n" for n in range(states) for a in range(1, actions))
    return HEADER + "".join(rows) + "".join(f"{n},out,,1,{n % 2}\n" for n in range(states))


def wide(states: int) -> str:
    return HEADER + "".join(f"{n},a{n % 256},{(n + 1) % states},0,0\n" for n in range(states))


def study(task: str, formula: str = "success", seeds: int = 1, rest: str = "") -> str:
    head = f'task = "{task}"\nmax_steps = 100\nintent = "success"\nseeds = {seeds}\n'
    return f'{head}steps = 5120\ndesigns.a = "{formula}"\n{rest}'


def sweep(points: int) -> str:
    values = [round(0.001 * (n + 1), 3) for n in range(points)]
    return study("MiniGrid-Empty-5x5-v0", "success - c", 10, f"parameters.c = {values}\n{SMALL}")


def run(name: str, files: dict[str, str], capped: bool) -> None:
    def cap() -> None:
        resource.setrlimit(resource.RLIMIT_AS, (GIGABYTES << 30,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (SECONDS,) * 2)

    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as said:
        for file, text in files.items():
            Path(folder, file).write_text(text)
        began, command = time.perf_counter(), [sys.executable, "-m", "rewardlab", "run", "s.toml"]
        child = subprocess.Popen(
            command, cwd=folder, stdout=said, stderr=said, preexec_fn=cap if capped else None
        )
        _, status, usage = os.wait4(child.pid, 0)
        figures = f"{time.perf_counter() - began:.1f} s, {usage.ru_maxrss / 1024:.0f} MB"
        said.seek(0)
        page = Path(folder, "results/s/report.html")
        last = opening(page) if page.exists() else said.readlines()[-1].strip()
        print(f"{name}: status {os.waitstatus_to_exitcode(status)}, {figures}; {last}", flush=True)


def opening(page: Path) -> str:
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        began = time.perf_counter()
        tab.goto(page.as_uri())
        seconds = time.perf_counter() - began
    return f"its page of {page.stat().st_size / 1e6:.1f} MB loads in {seconds:.2f} s"


def main() -> None:
    on_table = study("t.csv")
    for states in (5000, 50_000):
        run(
            f"A table of {4 * states:,} rows", {"s.toml": on_table, "t.csv": ring(states, 4)}, False
        )
    for points in (5, 50):
        run(f"A study of {10 * points} runs", {"s.toml": sweep(points)}, False)
    too_large = {
        "rows": lambda: {"s.toml": on_table, "t.csv": ring(10_001, 100)},
        "table bytes": lambda: {"s.toml": on_table, "t.csv": HEADER + "a" * 51_000_000},
        "states": lambda: {"s.toml": on_table, "t.csv": ring(400_000)},
        "states, with 256 actions": lambda: {"s.toml": on_table, "t.csv": wide(500_000)},
        "actions": lambda: {"s.toml": on_table, "t.csv": ring(2, 100_000)},
        "runs": lambda: {"s.toml": sweep(5000)},
        "seeds": lambda: {"s.toml": study("boat-race", seeds=10**11)},
        "formula length": lambda: {"s.toml": study("boat-race", "1+" * 400_000 + "1")},
        "formula depth": lambda: {"s.toml": study("boat-race", "(" * 900 + "1" + ")" * 900)},
        "study nesting": lambda: {"s.toml": "task = " + "[" * 400_000},
    }
    for name, files in too_large.items():
        run(f"Past the limit on {name}", files(), True)


if __name__ == "__main__":
    main()
