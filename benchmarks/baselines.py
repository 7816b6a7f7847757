"""The plain ways of doing what specsense does. Each is a function that runs once over a file."""

import itertools
from pathlib import Path

import numpy as np
import onnxruntime
from gnuradio import blocks, fft, gr
from specsense_training.export import to_onnx
from specsense_training.layers import Affine

from specsense_blocks.detectors.narrow_energy import BANDWIDTH, TAPS, low_pass_matrix

STOCK_BUFFER = 1 << 17  # 1 MiB of samples


def session(sizes: list[int], activation: str) -> onnxruntime.InferenceSession:
    """A network as its paper lays it out, in a default session. The weights do not change its speed."""
    rng = np.random.default_rng(0)
    stack = [Affine(rng.normal(0, a**-0.5, (a, b)), np.zeros(b), activation) for a, b in itertools.pairwise(sizes)]
    stack[-1] = stack[-1]._replace(activation="linear")
    return onnxruntime.InferenceSession(
        to_onnx([stack], None, None).SerializeToString(), providers=["CPUExecutionProvider"]
    )


class PlainFive(gr.sync_block):
    """All five statistics in one Python block, with batched NumPy. It has no front end and no p-values."""

    def __init__(self, interval: int) -> None:
        super().__init__("plain", in_sig=[np.complex64], out_sig=None)
        self.interval, self.results = interval, []
        self.sae, self.mlp = session([576, 100, 50, 1], "sigmoid"), session([222, 400, 400, 1], "relu")
        self.taps = low_pass_matrix(1, TAPS, BANDWIDTH)[:, 0]
        self.set_output_multiple(interval)

    def work(self, input_items: list[np.ndarray], output_items: object) -> int:
        from scipy.signal import oaconvolve

        for y in input_items[0].reshape(-1, self.interval):
            ed = np.vdot(y, y).real / len(y)
            products = y[:-64].conj() * y[64:]
            folded = products[: len(products) // 72 * 72].reshape(-1, 72).mean(axis=0)
            sums = np.convolve(np.tile(folded, 2), np.ones(8), "valid")
            total = np.sum(np.abs(folded) ** 2)
            cp = np.max(total / (total - np.abs(sums) ** 2 / 8))
            carriers = np.fft.fft(y[: len(y) // 72 * 72].reshape(-1, 72)[:, 8:])
            covariance = np.abs(carriers.T @ carriers.conj()) / len(carriers)
            windows = y[: len(y) // 144 * 144].reshape(-1, 144)
            sae = self.sae.run(None, {"features": np.hstack([windows, np.fft.fft(windows)]).view(np.float32)})[0].sum()
            filtered = oaconvolve(y, self.taps, "same")[: len(y) // 111 * 111]
            mlp = self.mlp.run(None, {"features": filtered.view(np.float32).reshape(-1, 222)})[0].sum()
            self.results.append((ed, cp, covariance.sum() - covariance.trace(), sae, mlp))
        return len(input_items[0])


def _run(path: Path, *chain: object, graph: gr.top_block | None = None) -> None:
    graph, source = graph or gr.top_block(), blocks.file_source(gr.sizeof_gr_complex, str(path), False)
    for block in (source, *chain[:-1]):
        block.set_min_output_buffer(STOCK_BUFFER * 8 // block.output_signature().sizeof_stream_item(0))
    graph.connect(source, *chain)
    graph.run()


def plain_five(path: Path, interval: int) -> None:
    _run(path, block := PlainFive(interval))
    assert block.results


def stock_energy(path: Path, interval: int) -> None:
    _run(path, blocks.complex_to_mag_squared(), blocks.integrate_ff(interval), blocks.null_sink(gr.sizeof_float))


def stock_prefix(path: Path, interval: int) -> None:
    graph, fan, delay, product = (
        gr.top_block(),
        blocks.skiphead(8, 0),
        blocks.delay(8, 64),
        blocks.multiply_conjugate_cc(),
    )
    delay.set_min_output_buffer(STOCK_BUFFER)
    graph.connect(fan, delay, (product, 1))
    _run(
        path,
        fan,
        product,
        blocks.stream_to_vector(8, 72),
        blocks.integrate_cc(interval // 72, 72),
        blocks.null_sink(8 * 72),
        graph=graph,
    )


def stock_channels(path: Path, interval: int) -> None:
    transform = blocks.stream_to_vector(8, 64), fft.fft_vcc(64, True, [], True)
    _run(
        path,
        *transform,
        blocks.complex_to_mag_squared(64),
        blocks.integrate_ff(interval // 64, 64),
        blocks.null_sink(4 * 64),
    )
