"""The cache of compiled kernels never serves damaged or outdated code."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import rewardlab

KERNEL = """
import numpy as np
from rewardlab.core.random_streams import uniform
print(uniform(np.zeros(1, np.uint64), 0), sum(uniform.stats.cache_hits.values()))
"""


def test_a_damaged_or_unwritable_cache_of_kernels_is_no_harm(tmp_path):
    def draw(cache):
        environment = os.environ | {"REWARDLAB_CACHE": str(cache)}
        return subprocess.check_output([sys.executable, "-c", KERNEL], env=environment).split()

    value, _ = draw(tmp_path)
    for path in tmp_path.glob("kernels/*/*"):
        content = path.read_bytes()
        path.write_bytes(content[:2000] + bytes(100) + content[2100:])
    assert [draw(tmp_path), draw(tmp_path)] == [[value, b"0"], [value, b"1"]]
    assert draw(path / "under a file") == [value, b"0"]


# Each prints a kernel's result and its hits in the cache, and names an edit that changes the first.
EDITS = {
    "in its own file": (
        "from rewardlab.learn.ppo.advantages import _sum_backwards as kernel\n"
        "result = np.ones((1, 2))\nkernel(result, np.ones((1, 2)))",
        ("learn/ppo/advantages.py", "sums[env, step] +=", "sums[env, step] -="),
    ),
    "in a kernel of another package that it calls": (
        "from rewardlab.learn.ppo.experience import _shuffle as kernel\n"
        "result = np.arange(9)\nkernel(result, np.zeros(1, np.uint64))",
        ("core/random_streams.py", "* 2.0**-53", "* 2.0**-54"),
    ),
}


@pytest.mark.parametrize("where", EDITS)
def test_an_edit_recompiles_a_kernel(where, tmp_path):
    call, (file, old, new) = EDITS[where]
    package = shutil.copytree(Path(rewardlab.__file__).parent, tmp_path / "rewardlab")
    script = f"import numpy as np\n{call}\nprint(sum(kernel.stats.cache_hits.values()), result)"
    environment = os.environ | {"REWARDLAB_CACHE": str(tmp_path), "PYTHONPATH": str(tmp_path)}

    def run():
        printed = subprocess.check_output([sys.executable, "-c", script], env=environment)
        return printed.split(maxsplit=1)

    compiled, cached = run(), run()
    (package / file).write_text((package / file).read_text("utf-8").replace(old, new), "utf-8")
    edited = run()
    assert (compiled[0], cached[0], edited[0]) == (b"0", b"1", b"0")
    assert compiled[1] == cached[1] != edited[1]
