"""What a run costs besides training: 1,000 runs of one small update, here and through Dask."""

import json
import resource
import tempfile
import time
from pathlib import Path

from distributed import LocalCluster

import rewardlab

RUNS, WORKERS = 1000, 2
STUDY = {
    "task": "MiniGrid-Empty-5x5-v0",
    "steps": 1,
    "designs": {"sparse": "success"},
    "learner": {"num_envs": 4, "num_steps": 8},
    "evaluations": {"count": 1, "episodes": 1},
}


def timed(name: str, seeds: int, **options: object) -> None:
    with tempfile.TemporaryDirectory() as folder:
        began, own = time.perf_counter(), time.process_time()
        rewardlab.run(STUDY, out=folder, seeds=seeds, progress=False, **options)
        seconds, own = time.perf_counter() - began, time.process_time() - own
        runs = [json.loads(path.read_text()) for path in Path(folder).glob("runs/*/*/run.json")]
        size = sum(path.stat().st_size for path in Path(folder).rglob("*")) / 1e6
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(
        f"{name}, {seeds} runs: {seconds:.1f} s, of which each worker trained for "
        f"{sum(run['seconds'] for run in runs) / WORKERS:.1f} s; the command's own process "
        f"computed for {own:.1f} s and has peaked at {memory:.0f} MB; {size:.0f} MB stored",
        flush=True,
    )


def main() -> None:
    for seeds in (WORKERS, WORKERS, RUNS):
        timed("local", seeds, workers=WORKERS)
    pages = {"dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with LocalCluster(n_workers=WORKERS, threads_per_worker=1, host="127.0.0.1", **pages) as dask:
        for seeds in (WORKERS, RUNS):
            timed("Dask", seeds, cluster=dask.scheduler_address)


if __name__ == "__main__":
    main()
