"""The plain ways of doing what specsense does. Each is a function that runs once over a file."""

import itertools
from pathlib import Path

import numpy as np
import onnxruntime
from gnuradio import blocks, fft, gr
from specsense_training.export import to_onnx
from specsense_training.layers import Affine

from specsense_blocks.detectors.narrow_energy import BANDWIDTH, TAPS, low_pass_matrix

STOCK_BUFFER_BYTES = 1 << 20
STAGE = 25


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


def _source(path: Path) -> blocks.file_source:
    return blocks.file_source(gr.sizeof_gr_complex, str(path), False)


def _connect(graph: gr.top_block, *chain: object) -> None:
    for block in chain[:-1]:
        block.set_min_output_buffer(STOCK_BUFFER_BYTES // block.output_signature().sizeof_stream_item(0))
    graph.connect(*chain)


def _check_whole(path: Path, interval: int, results: int) -> None:
    """GNU Radio ends a flowgraph early, with only a log line, if a buffer is too small for a block."""
    assert results >= path.stat().st_size // 8 // interval - 1, f"only {results} results"


def plain_five(path: Path, interval: int) -> None:
    _connect(graph := gr.top_block(), _source(path), block := PlainFive(interval))
    graph.run()
    _check_whole(path, interval, len(block.results))


# Each sum is taken in two stages, since a whole interval does not fit in a buffer.
def stock_energy(path: Path, interval: int) -> None:
    sums = blocks.integrate_ff(interval // STAGE), blocks.integrate_ff(STAGE)
    _connect(
        graph := gr.top_block(), _source(path), blocks.complex_to_mag_squared(), *sums, sink := blocks.vector_sink_f()
    )
    graph.run()
    _check_whole(path, interval, len(sink.data()))


def stock_prefix(path: Path, interval: int) -> None:
    graph, source, product = gr.top_block(), _source(path), blocks.multiply_conjugate_cc()
    sums = blocks.integrate_cc(interval // 72 // STAGE, 72), blocks.integrate_cc(STAGE, 72)
    _connect(graph, source, product, blocks.stream_to_vector(8, 72), *sums, sink := blocks.vector_sink_c(72))
    _connect(graph, source, blocks.delay(8, 64), (product, 1))
    graph.run()
    _check_whole(path, interval, len(sink.data()) // 72)


def stock_channels(path: Path, interval: int) -> None:
    power = blocks.stream_to_vector(8, 64), fft.fft_vcc(64, True, [], True), blocks.complex_to_mag_squared(64)
    sums = blocks.integrate_ff(interval // 64 // STAGE, 64), blocks.integrate_ff(STAGE, 64)
    _connect(graph := gr.top_block(), _source(path), *power, *sums, sink := blocks.vector_sink_f(64))
    graph.run()
    _check_whole(path, interval, len(sink.data()) // 64)
