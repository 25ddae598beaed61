import os
import shutil
from pathlib import Path

import loky
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Before JAX loads: tests of the learner then also fail on a shape that only fits by broadcasting.
os.environ["JAX_NUMPY_RANK_PROMOTION"] = "raise"


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes files into an empty working folder."""
    monkeypatch.chdir(tmp_path)

    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8", newline="")
        return path

    return write


@pytest.fixture
def faults(write):
    """Works among copies of the small inputs that once got wrong answers."""
    shutil.copytree(Path(__file__).with_name("faults"), ".", dirs_exist_ok=True)


@pytest.fixture
def environments(write):
    """Works among copies of small environments, written as users write them."""
    shutil.copytree(Path(__file__).with_name("environments"), ".", dirs_exist_ok=True)


@pytest.fixture
def release_0_4(write):
    """Works among what release 0.4 stored. Its studies spell out the defaults that have changed."""
    shutil.copytree(Path(__file__).with_name("stored") / "0.4", ".", dirs_exist_ok=True)
    for name in ("grid", "table", "adapter"):
        text = Path(f"{name}.toml").read_text()
        earlier = "norm_obs = false\nnorm_reward = false\nent_coef = 0.02\nnum_minibatches = 4\n"
        earlier += "learning_rate = 0.002\nupdate_epochs = 4\n"
        text += "" if "[learner]" in text else "\n[learner]\n"
        write(f"{name}.toml", text.replace("[learner]\n", f"[learner]\n{earlier}"))


@pytest.fixture
def release_0_8(write):
    """Works among what release 0.8 stored. Its `design` folder has 290 files, so it is packed."""
    shutil.copytree(Path(__file__).with_name("stored") / "0.8", ".", dirs_exist_ok=True)
    shutil.unpack_archive("design.tar.xz", filter="data")


@pytest.fixture
def command(capsys):
    """Runs the command line, and returns its status, standard output and standard error."""
    from rewardlab.cli.main import main

    def command(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(list(arguments))
        return stop.value.code or 0, *capsys.readouterr()

    return command


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory):
    """The results of the slow study, when nothing goes wrong."""
    import slow_study

    import rewardlab

    folder = slow_study.prepare(tmp_path_factory.mktemp("undisturbed"), slowly=False)
    rewardlab.run(folder / "study.toml", out=folder / "out", progress=False)
    return slow_study.results(folder)


def pytest_xdist_auto_num_workers():
    """Each needs about 2 GB with the runs that it starts."""
    return min(loky.cpu_count(), 4)
