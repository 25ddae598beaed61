"""The choice of a device, and the GPU's batches of seeds, with JAX's CPU standing in for it."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import rewardlab
from rewardlab.api.run import prepare
from rewardlab.core.errors import InputError
from rewardlab.study.execution import devices

STUDY = {
    "task": "MiniGrid-DoorKey-5x5-v0",
    "steps": 768,
    "designs": {"moving": "success + moved"},
    "learner": {"num_envs": 8, "num_steps": 32, "num_minibatches": 3},
    "evaluations": {"episodes": 10},
}
UNRULY = """
import numpy as np

def noisy(moved):
    return moved + np.random.random(moved.shape)

def fragile(moved):
    if moved.size == 256 and np.random.get_state()[1][0] == 2:
        raise ValueError("not on this seed")
    return moved
"""


@pytest.fixture
def gpu(monkeypatch, write):
    monkeypatch.setattr(devices, "find_gpu", lambda: "cpu")


@pytest.fixture
def no_gpu(monkeypatch, write):
    """The extra seems to be installed, and JAX is really asked."""
    monkeypatch.setattr(devices, "find_spec", lambda name: True)
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")


def agents(study, out, **options):
    results = rewardlab.run(study, out=out, progress=False, **options)
    paths = Path(out).glob("runs/*/seed-*/agent.safetensors")
    return results, {path.parent.name: load_file(path) for path in paths}


def test_batched_seeds_learn_what_they_would_alone(gpu):
    _, alone = agents(STUDY, "cpu", seeds=9, device="cpu")
    results, batched = agents(STUDY, "gpu", seeds=9, device="gpu", tensorboard=True)
    _, last = agents(STUDY, "last", seeds="8-8", device="gpu")
    assert len(alone) == len(batched) == 9 and not results.unfinished
    for seed, weights in batched.items():
        for name, array in weights.items():
            # Each of 36 steps moves a weight by about 0.002, and Adam magnifies rounding.
            assert np.abs(array - alone[seed][name]).mean() < 2e-4
    np.testing.assert_equal(last["seed-8"], batched["seed-8"])
    for device in ("cpu", "gpu"):
        stored = [json.loads(path.read_text()) for path in Path(device).glob("runs/*/*/run.json")]
        assert {(run["device"], "jax" in run["versions"]) for run in stored} == {
            (device, device == "gpu")
        }


def test_seeds_in_a_batch_do_not_share_the_global_generators(gpu, write):
    write("own.py", UNRULY)
    study = STUDY | {"designs": {"noisy": "own.py:noisy"}}
    _, batched = agents(study, "three", seeds=3, device="gpu")
    _, alone = agents(study, "one", seeds="2-2", device="gpu")
    np.testing.assert_equal(alone["seed-2"], batched["seed-2"])


def test_a_seed_that_fails_leaves_its_batch_to_finish(gpu, write):
    write("own.py", UNRULY)
    study = STUDY | {"designs": {"fragile": "own.py:fragile"}}
    results, finished = agents(study, "out", seeds=3, device="gpu")
    ((label, cause),) = results.unfinished.items()
    assert label.endswith("seed 2") and "not on this seed" in cause
    assert finished.keys() == {"seed-1", "seed-3"}


def jobs(device, seeds, **learner):
    study = STUDY | {"designs": {"a": "success", "b": "moved"}, "learner": learner}
    runs = prepare(study, list(range(seeds)))[0].runs
    return devices.place(runs, device).jobs(runs)


def test_only_seeds_of_one_condition_share_a_batch(gpu):
    assert jobs("gpu", 10) == [[*range(8)], [8, 9], [*range(10, 18)], [18, 19]]
    assert jobs("cpu", 10) == [[index] for index in range(20)]


def test_auto_is_the_cpu_even_beside_a_gpu(gpu):
    assert len(jobs("auto", 64, network="dissertation")) == 128


def test_without_a_gpu_asking_for_one_is_an_error(no_gpu):
    with pytest.raises(InputError, match="JAX finds no GPU"):
        rewardlab.run(STUDY, device="gpu")
    assert not Path("results").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run farming --device gpu", "[cuda]"),
        ("train --device GPU", "[cuda]"),
        ("run farming --device tpu", "unknown device 'tpu'"),
        ("train --device cpu --cuda true", "--device replaces --cuda"),
    ],
)
def test_a_device_that_cannot_be_had_is_refused_first(
    write, command, monkeypatch, arguments, message
):
    monkeypatch.setattr(devices, "find_spec", lambda name: None)
    status, _, err = command(*arguments.split())
    assert (status, message in err, err.count("\n")) == (2, True, 1)
    assert not list(Path().iterdir())


def test_nothing_on_the_cpu_needs_jax():
    modules = (
        "rewardlab.api.run, rewardlab.learn.trainer, rewardlab.api.evaluate, rewardlab.api.play"
    )
    check = f"import sys, {modules}; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
