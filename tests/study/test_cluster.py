"""A real Dask cluster on this machine. `tests/study/schedulers.sh` adds Grid Engine and Slurm."""

import os
import subprocess
from pathlib import Path

import psutil
import pytest
import slow_study as slow
from dask_jobqueue.sge import SGEJob
from dask_jobqueue.slurm import SLURMJob
from distributed import LocalCluster, Security

from rewardlab.core.errors import InputError
from rewardlab.study.execution.cluster import JobQueue
from rewardlab.study.execution.job_options import JobOptions
from rewardlab.study.execution.job_queue import job_settings

NO_PAGES = {"dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
SYSTEMS = os.environ.get("REWARDLAB_TEST_SCHEDULERS", "").split()


def trainers(cluster):
    workers = [psutil.Process(nanny.pid) for nanny in cluster.workers.values()]
    return [c for each in workers for c in each.children() if slow.is_worker(c)]


def test_a_cluster_gives_the_local_results_though_a_worker_and_the_command_die(
    tmp_path, undisturbed
):
    folder, made = slow.prepare(tmp_path), Security.temporary()
    (folder / "certificate").write_text(made.tls_ca_file)
    (folder / "key").write_text(made.tls_client_key)
    names = {"CA_FILE": "certificate", "CLIENT__CERT": "certificate", "CLIENT__KEY": "key"}
    keys = {f"DASK_DISTRIBUTED__COMM__TLS__{key}": name for key, name in names.items()}
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", security=made, **NO_PAGES
    ) as cluster:
        options = "--cluster", cluster.scheduler_address
        command = slow.start(folder, *options, env=os.environ | keys)
        slow.checkpoints(folder, command)
        orphans = trainers(cluster)
        command.kill()
        slow.wait_for(lambda: not any(map(slow.is_running, orphans)), 60)

        command = slow.start(folder, *options, env=os.environ | keys)
        slow.wait_for(lambda: len(trainers(cluster)) == 2)
        trainers(cluster)[0].parent().kill()
        (folder / "slowly").unlink()
        assert command.wait(300) == 0, (folder / "log").read_text()
    assert len(orphans) == 2 and slow.results(folder) == undisturbed
    assert all(slow.resumptions(folder))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--queue short", "give --cluster too"),
        ("--cluster pbs", "must be sge, slurm or an address"),
        ("--cluster tcp://scheduler.invalid:8786", "--no-tls"),
        ("--cluster localhost:8786 --memory 4GB", "is for sge and slurm"),
        ("--cluster slurm --no-tls", "always connect over TLS"),
        ("--cluster slurm --queue a;reboot", "queue"),
        ("--cluster sge --memory lots", "memory"),
        ("--cluster sge --walltime 1h", "walltime"),
        ("--cluster sge --directive=-V\nreboot", "directives"),
        ("--cluster sge", "qsub was not found"),
    ],
)
def test_bad_options_are_refused_first(options, message, write, command, monkeypatch):
    monkeypatch.setenv("PATH", "")
    status, _, error = command("run", "farming", *options.split(" "))
    assert (status, message in error, error.count("\n")) == (2, True, 1)
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("system", "kind", "lines"),
    [
        (
            "sge",
            SGEJob,
            ["-q short", "-l h_rt=01:30:00", "-l mem_free=4096M", "-l gpu=1", "-P own"],
        ),
        ("slurm", SLURMJob, ["-p short", "-t 01:30:00", "--mem=4G", "--gres=gpu:1", "-P own"]),
    ],
)
def test_a_job_script_has_the_options_and_runs_no_name(system, kind, lines, write, monkeypatch):
    folder = Path("$(touch ran) `touch ran`; it's").absolute()
    (folder / "cluster-logs").mkdir(parents=True)
    monkeypatch.setattr("sys.executable", "echo")
    options = JobOptions(queue="short", memory="4 gb", walltime="01:30:00", directives=["-P own"])
    batch = JobQueue(system, options, wants_gpu=True)
    script = kind("tls://127.0.0.1:1", "w", **job_settings(batch, folder, folder)).job_script()
    assert all(f" {line}\n" in script for line in lines)
    subprocess.run(["bash", "-c", script], check=True, env=os.environ | {"JOB_ID": "7"})
    arguments = (folder / "cluster-logs/job-7.log").read_text()
    assert f"--tls-key {folder}/key --no-dashboard" in arguments and not Path("ran").exists()
    with pytest.raises(InputError, match="line break"):
        job_settings(batch, folder / "a\n#$ -q other", folder)


def job_ids(system):
    listing = ["qstat"] if system == "sge" else ["squeue", "--noheader", "--format=%i"]
    words = [line.split()[0] for line in subprocess.check_output(listing, text=True).splitlines()]
    return list(filter(str.isdigit, words))


@pytest.mark.skipif(not SYSTEMS, reason="tests/study/schedulers.sh starts the schedulers")
@pytest.mark.parametrize("system", SYSTEMS or [None])
class TestRealSchedulers:
    OPTIONS = ("--workers", "2", "--interface", "lo", "--memory", "1GB", "--walltime", "00:20:00")

    def test_cancelled_jobs_are_replaced_and_resume(self, system, tmp_path, undisturbed):
        (folder := tmp_path / "a b's $(c)").mkdir()
        command = slow.start(slow.prepare(folder), "--cluster", system, *self.OPTIONS)
        slow.checkpoints(folder, command)
        for job in (first := job_ids(system)):
            subprocess.run(["qdel" if system == "sge" else "scancel", job], check=True)
        slow.wait_for(lambda: len({*job_ids(system)} - {*first}) == 2)
        (keys,) = folder.glob("out/cluster-logs/.keys-*")
        assert keys.stat().st_mode & 0o077 == 0
        (folder / "slowly").unlink()
        assert command.wait(300) == 0, (folder / "log").read_text()
        assert slow.results(folder) == undisturbed and all(slow.resumptions(folder))
        assert "tls://" in next(folder.glob("out/cluster-logs/*.log")).read_text()
        assert not keys.exists() and "Traceback" not in (folder / "log").read_text()
        slow.wait_for(lambda: not job_ids(system), 60)

    def test_no_job_outlives_a_killed_command(self, system, tmp_path):
        command = slow.start(slow.prepare(tmp_path), "--cluster", system, *self.OPTIONS)
        slow.checkpoints(tmp_path, command)
        assert len(job_ids(system)) == 2
        command.kill()
        slow.wait_for(lambda: not job_ids(system), 120)

    def test_an_unknown_queue_is_bad_input(self, system, tmp_path):
        options = "--cluster", system, "--queue", "nowhere", *self.OPTIONS
        assert slow.start(slow.prepare(tmp_path), *options).wait(120) == 2
        assert "a job was refused" in (tmp_path / "log").read_text().splitlines()[-1]

    def test_jobs_that_never_connect_stop_the_study(self, system, tmp_path):
        failing = os.environ | {f"DASK_JOBQUEUE__{system.upper()}__JOB_SCRIPT_PROLOGUE": "['exit']"}
        command = slow.start(
            slow.prepare(tmp_path), "--cluster", system, *self.OPTIONS, env=failing
        )
        assert command.wait(200) == 2
        log = (tmp_path / "log").read_text()
        assert "ended before it connected" in log and "Traceback" not in log
