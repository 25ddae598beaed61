"""The learner's own matrix kernels against NumPy."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rewardlab.learn.ppo.cpu import matrices
from rewardlab.learn.ppo.cpu.lanes import LINE, aligned_zeros


@pytest.mark.parametrize("mode", ["PLAIN", "ADDED", "BIASED", "RECTIFIED", "GATED"])
@given(st.integers(1, 5), st.integers(0, 70), st.integers(1, 9), st.booleans())
def test_a_product_fills_its_place_and_no_more(mode, tiles, inner, lines, is_transposed):
    rng, shape = np.random.default_rng(inner), (matrices.TILE * tiles, LINE * lines)
    left, right, other, page = (
        rng.standard_normal(size, np.float32)
        for size in ((shape[0], inner), (inner, shape[1]), shape, np.add(shape, 6))
    )
    left = left.T.copy().T if is_transposed else left
    expected, out, product = page.copy(), page[3:-3, 3:-3], left.astype(float) @ right
    expected[3:-3, 3:-3] = {
        "PLAIN": product,
        "ADDED": out + product,
        "BIASED": product + other[0],
        "RECTIFIED": np.maximum(product + other[0], 0),
        "GATED": product * (other > 0),
    }[mode]
    matrices.multiply(left, right, out, getattr(matrices, mode), other)
    np.testing.assert_allclose(page, expected, atol=5e-5)


def test_relu_does_not_hide_a_nan():
    left, right, out = (
        np.full((4, 1), np.nan, np.float32),
        aligned_zeros(1, 16),
        aligned_zeros(4, 16),
    )
    matrices.multiply(left, right, out, matrices.RECTIFIED, right)
    assert np.isnan(out).all()


@given(st.integers(1, 5), st.integers(1, 5))
def test_transposing(down, across):
    matrix = np.random.default_rng(0).random((LINE * down, LINE * across), np.float32)
    out = aligned_zeros(*matrix.T.shape)
    matrices.transpose(matrix, out, aligned_zeros(4 * LINE, LINE))
    np.testing.assert_array_equal(out, matrix.T)
    assert out.ctypes.data % 64 == 0


def test_the_same_on_a_processor_without_wide_registers():
    command = [sys.executable, "-m", "pytest", __file__, "-k", "not processor"]
    done = subprocess.run(
        command, env=os.environ | {"NUMBA_CPU_NAME": "generic"}, capture_output=True
    )
    assert done.returncode == 0, done.stdout.decode()


PRODUCT = """
import llvmlite.binding as llvm, numpy as np, sys
from rewardlab.learn.ppo.cpu.matrices import multiply
multiply(*[np.zeros((16, 16), np.float32)] * 3, 0, np.zeros((16, 16), np.float32))
llvm.initialize_all_targets(), llvm.initialize_all_asmprinters()
code = llvm.parse_assembly(multiply.inspect_llvm(multiply.signatures[0]))
for triple, processor in [("aarch64-linux-gnu", "apple-m1"), ("x86_64-linux-gnu", "znver3")]:
    print(llvm.Target.from_triple(triple).create_target_machine(processor).emit_assembly(code.clone()))
"""


def test_a_product_is_vector_code_for_neon_and_for_avx2(tmp_path):
    narrow = {"NUMBA_CPU_NAME": "generic", "REWARDLAB_CACHE": str(tmp_path)}
    code = subprocess.check_output(
        [sys.executable, "-c", PRODUCT], env=os.environ | narrow, text=True
    )
    assert len(re.findall(r"fmla\s+v\d+\.4s", code)) >= 16
    assert len(re.findall(r"vfmadd\d+ps.*ymm", code)) >= 8
    assert not re.search(r"fmadd\s+s\d|vfmadd\d+ss", code)
