"""The fast kernels against plain NumPy and SciPy."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import threadpoolctl
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage, stats
from support import ROOT, noise

from specsense_blocks.dsp import blas, buffers, fft
from specsense_blocks.dsp.smoothing import boxcar
from specsense_blocks.dsp.tails import gamma_log_sf, table_log_sf
from specsense_blocks.dsp.tiles import cell_sizes, strongest_tiles
from specsense_blocks.frontend.conditioning import CONTEXT, Conditioner
from specsense_blocks.frontend.flags import GROUP, Flag


@given(st.sampled_from([1, 7, 46, 48, 63, 1024]), st.lists(st.integers(0, 999), max_size=9), st.booleans())
def test_windows_transform_at_any_size_and_alignment(size, starts, inverse):
    samples, starts = noise(2048), np.array(starts, np.int64)
    windows = samples[starts[:, None] + np.arange(size)]
    expected = np.fft.ifft(windows) * size if inverse else np.fft.fft(windows)
    np.testing.assert_allclose(fft.of_windows(samples, starts, size, inverse), expected, atol=1e-4)


@given(st.integers(1, 60), st.integers(1, 150))
def test_boxcar_mirrors_its_ends(size, width):
    values = np.random.default_rng(size).random(size)
    np.testing.assert_allclose(boxcar(values, width), ndimage.uniform_filter1d(values, width, mode="reflect"))


@pytest.mark.parametrize(("frames", "bins"), [(40, 64), (37, 250), (2, 33)])
def test_each_row_of_tiles_gives_its_strongest(frames, bins):
    powers = np.abs(noise(frames, bins)) ** 2
    heights, widths, expected = cell_sizes(frames), cell_sizes(bins), []
    for time_level, height in enumerate(heights):
        for level, width in enumerate(widths):
            means = sliding_window_view(powers, (2 * height, 2 * width))[::height, ::width].mean(axis=(2, 3))
            expected += [
                (row.max(), index * height, row.argmax() * width, time_level, level)
                for index, row in enumerate(means)
                if row.max() > 1.1
            ]
    found = strongest_tiles(powers, np.full((len(heights), len(widths)), 1.1), np.ones((len(heights), frames), bool))
    np.testing.assert_allclose(sorted(found.tolist()), sorted(expected), rtol=1e-5)


@given(st.integers(0, 80))
def test_conditioning_does_not_depend_on_where_a_block_is_split(groups):
    raw = noise(80 * GROUP) * 0.1 + 0.3
    raw[[groups * GROUP - 1, 20 * GROUP]] = 5
    whole = Conditioner(1.0, True).clean(raw)
    split = Conditioner(1.0, True).clean(raw[: groups * GROUP], raw[groups * GROUP :])
    assert whole.flags[20 - CONTEXT // GROUP] == Flag.IMPULSE | Flag.CLIPPING
    np.testing.assert_array_equal(whole.samples, split.samples)
    np.testing.assert_array_equal(whole.flags, split.flags)


def test_tails_match_scipy_and_numpy():
    shapes, x = np.array([1.0, 30.5, 1000]), np.array([[0.0], [1], [1.4]]) * [2, 35, 1010]
    np.testing.assert_allclose(gamma_log_sf(shapes, x), stats.gamma.logsf(x, shapes), atol=1e-9)
    knots, log_p, x = np.array([0.0, 1, 3]), np.array([-0.1, -1, -5]), np.array([-1, 0, 0.5, 1, 2.5, 3, 4, np.nan])
    expected = np.interp(x, knots, log_p) - 2 * np.maximum(x - 3, 0)
    np.testing.assert_allclose(table_log_sf(x, knots, log_p, 2.0), expected)


def test_an_upgrade_renews_the_cached_kernels_that_call_a_changed_one(tmp_path):
    shutil.copytree(ROOT / "specsense_blocks", tmp_path / "specsense_blocks", ignore=lambda *_: ["__pycache__"])
    program = (
        "import numpy as np; from specsense_blocks.dsp.framing import cut;"
        "print(cut(np.ones(1, np.complex64), np.zeros(1, np.int64), 1)[0, 0].real)"
    )

    def output():
        return float(subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path))

    assert output() == 1
    callee = tmp_path / "specsense_blocks" / "dsp" / "kernel.py"
    callee.write_text(callee.read_text().replace("target[n] = source[n]", "target[n] = 2 * source[n]"))
    assert output() == 2


def test_the_callers_blas_threads_come_back_after_a_product():
    def threads():
        return {pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"}

    with threadpoolctl.threadpool_limits(2, "blas"):
        with blas.single_threaded():
            assert 1 in threads()
        assert threads() == {2}


def test_memory_is_used_again_only_when_no_view_of_it_is_left():
    first = buffers.empty((301, 1000), np.complex64)
    address, view = first.ctypes.data, first[7:].view(np.float32).T
    del first
    second = buffers.empty((301, 1000), np.complex64)
    assert address % 64 == 0 and not np.shares_memory(second, view)
    del view
    assert buffers.empty((300, 1000), np.complex64).ctypes.data == address


def test_kernels_that_different_runs_compile_share_no_helpers_symbol():
    """Numba gives np.sort's and np.argsort's helpers one name, and only a count tells them apart."""
    program = (
        "import re, numba, numpy as np, specsense_blocks.dsp.kernel\n"
        "(ordered := numba.njit(lambda x: np.sort(x)))(np.ones(2))\n"
        "print(*re.findall(r'_ZN5numba4misc9quicksort\\w+', ordered.inspect_llvm(ordered.signatures[0])))"
    )
    first, second = (set(subprocess.check_output([sys.executable, "-c", program]).split()) for _ in range(2))
    assert first and not first & second


def test_inner_kernels_compile_when_they_are_the_first_to(tmp_path):
    """As they are when a run that was compiling has been interrupted."""
    program = (
        "import numpy as np; from specsense_blocks.frontend.censoring import censored_mean\n"
        "from specsense_blocks.events.scan import _ends; print(censored_mean(np.ones(4), 1.0), _ends(np.ones(9), 99.0)[2])"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    assert subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True).stdout == b"1.0 1.0\n"
