"""The cache of compiled kernels never serves damaged or outdated code."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from numba.core.codegen import JITCodeLibrary

import rewardlab
from rewardlab.core import cache
from rewardlab.core.kernels import kernel
from rewardlab.core.numba_internals import Kernel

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
    for path in tmp_path.glob("kernels/*[!k]"):  # not the locks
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

EDITS["in a constant that it imports"] = (
    "from rewardlab.tasks.grid.rules import is_blocked as kernel\n"
    "result = kernel(np.ones((3, 3), np.uint16), np.zeros(20, np.int32))",
    ("tasks/grid/rules.py", "\n# Under PLAIN", "\nEMPTY = 9\n# Under PLAIN"),
)
EDITS["in an intrinsic"] = (
    "from rewardlab.learn.ppo.cpu.matrices import add_rows as kernel\n"
    "result = np.ones((1, 16), np.float32)\nkernel(result.copy(), result)",
    ("learn/ppo/cpu/lanes.py", "ir.IRBuilder.fadd", "ir.IRBuilder.fsub"),
)


@pytest.mark.parametrize("where", EDITS)
def test_an_edit_recompiles_a_kernel(where, tmp_path):
    call, (file, old, new) = EDITS[where]
    package = shutil.copytree(Path(rewardlab.__file__).parent, tmp_path / "rewardlab")
    script = f"import numpy as np\n{call}\nprint(sum(kernel.stats.cache_hits.values()), result)"
    environment = os.environ | {"REWARDLAB_CACHE": str(tmp_path), "PYTHONPATH": str(tmp_path)}

    def run():
        printed = subprocess.check_output([sys.executable, "-c", script], env=environment)
        return printed.split(maxsplit=1)

    compiled = run()
    # Neither a new line nor another function in the same file is a reason to compile it again.
    with (package / "core/random_streams.py").open("a") as other:
        other.write("def unrelated(): pass\n")
    cached = run()
    (package / file).write_text((package / file).read_text("utf-8").replace(old, new), "utf-8")
    edited = run()
    assert (compiled[0], cached[0], edited[0]) == (b"0", b"1", b"0")
    assert compiled[1] == cached[1] != edited[1]


def test_numbas_private_names_still_do_what_the_kernels_rely_on(tmp_path, monkeypatch):
    """If this fails after an upgrade of Numba, mend `core/numba_internals.py`."""
    monkeypatch.setenv("REWARDLAB_CACHE", str(tmp_path))
    for name in ("_optimize_functions", "_optimize_final_module", "finalize"):
        assert hasattr(JITCodeLibrary, name), f"Numba no longer has {name} to override"
    first, second = Kernel(_sum_of_halves), Kernel(_sum_of_halves)
    assert first(np.array([2, 4], np.int32)) == second(np.array([2, 4], np.int32)) == 3 + 4
    assert sum(second.stats.cache_hits.values()) == 1
    assert not _half.overloads, "a callee was compiled on its own"
    assert len(_half._callees) == 1, "a callee was compiled for each type of whole number"
    assert "NRT_incref" not in first.inspect_llvm(first.signatures[0])
    with pytest.raises(ValueError, match="odd"):
        second(np.array([3], np.int32))


@kernel
def _half(number):
    if number % 2:
        raise ValueError("odd")
    return number // 2


def _sum_of_halves(numbers):
    total = _half(8)
    for number in numbers:
        total += _half(number)
    return total


def test_old_entries_are_removed_and_the_users_own_files_are_not(tmp_path, monkeypatch):
    monkeypatch.setenv("REWARDLAB_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "MOST_BYTES", 2500)
    folder, digest = tmp_path / "kernels", "-" + "0" * 32
    for name in ("0123456789abcdef", "theirs"):
        (folder / name).mkdir(parents=True)
    files = {f"used{digest}": (1, 1000), f"over{digest}": (2, 2000), f"idle{digest}": (40, 0)}
    for name, (days, size) in (files | {"notes.txt": (400, 9000)}).items():
        (folder / name).write_bytes(bytes(size))
        os.utime(folder / name, (time.time() - days * 86_400,) * 2)
    cache.CacheEntry("kernels", "new", ()).write(b"content")
    left = sorted(path.name.split("-")[0] for path in folder.iterdir())
    assert left == ["new", "notes.txt", "theirs", "used"]
