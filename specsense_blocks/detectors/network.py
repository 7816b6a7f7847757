"""Running a network with ONNX Runtime, and choosing the device that it runs on."""

import contextlib
import functools
import io
from pathlib import Path
from typing import Any, Literal

import numpy as np

from specsense_blocks.arrays import Floats
from specsense_blocks.detectors import cuda
from specsense_blocks.detectors.pinned import Fill, PinnedBatches, copying
from specsense_blocks.errors import InputError

Device = Literal["auto", "cpu", "cuda"]
CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
MAX_MODEL_BYTES = 200_000_000
# `auto` keeps to the CPU for fewer samples than these. They are estimates, which benchmarks/gpu.py can check.
SMALL_BATCH = 1 << 16  # at a time, for which a call to the GPU takes longer than the work
SHORT_RECORDING = 200_000_000  # in all, for which starting CUDA does
_CPU_ROWS = 512  # a batch's activations should stay in the cache

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the models inside the package; a checkout keeps them beside it.
MODELS = _PACKAGE / "models" if (_PACKAGE / "models").is_dir() else _PACKAGE.parent / "models"


def choose_device(asked: Device, batch: int = 0, total: int | None = None) -> Device:
    """Where a network runs that is given `batch` samples at a time, of `total` if that is known. Never `auto`."""
    if asked == "cuda" and (failure := cuda_failure()):
        raise _no_cuda(failure)
    if asked != "auto":
        return asked
    worthwhile = batch >= SMALL_BATCH and (total is None or total >= SHORT_RECORDING)
    return "cuda" if worthwhile and not cuda_failure() else "cpu"


class Network:
    """Maps (rows, inputs) float32 features to (rows, outputs) scores. Any thread may call it."""

    def __init__(self, model: bytes, device: Device = "cpu", origin: object = "the model") -> None:
        try:
            self._session = _session(model, [CPU])
        except Exception:  # ONNX Runtime's errors have no common base
            raise InputError(f"{origin} is not a working ONNX model: copy or train it again") from None
        self.origin, self._made_from = origin, (model, device, origin)
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map
        self._input, self._outputs = self._session.get_inputs()[0], [self._session.get_outputs()[0].name]
        self.provider = CPU
        self._pinned: PinnedBatches | None = None
        if choose_device(device) == "cuda":
            self.provider, (self._pinned, failure) = CUDA, _on_gpu(model, self._session)
            if failure:
                raise _no_cuda(f"{origin}: {failure}")

    def __reduce__(self) -> tuple[Any, ...]:
        return Network, self._made_from  # a session cannot be pickled

    def __call__(self, features: Floats) -> Floats:
        if self._pinned is None:
            return self._run(features)
        return self.score(len(features), copying(features))

    def score(self, rows: int, fill: Fill) -> Floats:
        """Like a call, but each batch's features are made where the device reads them, which saves a copy."""
        if self._pinned:
            batches = self._pinned(rows, fill)
        else:
            batches, buffer = [], np.empty((min(rows, _CPU_ROWS), self._input.shape[1]), np.float32)
            for first in range(0, rows, _CPU_ROWS):
                fill(first, features := buffer[: rows - first])
                batches.append(self._run(features))
        return batches[0] if len(batches) == 1 else np.concatenate(batches)

    def _run(self, features: Floats) -> Floats:
        scores: Floats = self._session.run(self._outputs, {self._input.name: features})[0]
        return scores

    def require(self, inputs: int, outputs: int) -> None:
        """Refuse a graph that does not do what its card says."""
        ends = [*self._session.get_inputs(), *self._session.get_outputs()]
        if [(end.type, end.shape[1:]) for end in ends] != [("tensor(float)", [n]) for n in (inputs, outputs)]:
            raise InputError(
                f"{self.origin} does not match its card, which asks for {inputs} inputs and {outputs} outputs:"
                " train it again"
            )
        if not np.isfinite(self(np.ones((2, inputs), np.float32))).all():
            raise InputError(f"{self.origin} gives scores that are not finite: train it again")


def _no_cuda(failure: str) -> InputError:
    return InputError(f"CUDA cannot be had, so use --device auto or cpu: {failure}")


def load_network(path: Path, device: Device = "cpu") -> Network:
    try:
        status = path.stat()
        if status.st_size > MAX_MODEL_BYTES:
            raise InputError(f"{path} is over {MAX_MODEL_BYTES // 10**6} MB: is it the right file?")
        return _load(path, status.st_mtime_ns, device)
    except OSError as error:
        raise InputError(f"cannot read the model {path}: {error.strerror}; check the path") from None


@functools.lru_cache(maxsize=32)
def _load(path: Path, version: int, device: Device) -> Network:
    """Channels share one session for each model."""
    return Network(path.read_bytes(), device, path)


@functools.cache
def cuda_failure() -> str | None:
    """Why no network runs on CUDA here; None if one really does."""
    if not cuda.driver():
        return cuda.NO_GPU
    model = next(MODELS.glob("*.onnx")).read_bytes()
    return _on_gpu(model, _session(model, [CPU]))[1]


def _on_gpu(model: bytes, on_cpu: Any) -> tuple[PinnedBatches | None, str | None]:
    """A way to run the model that has given the CPU's scores on the GPU, or why there is none.

    ONNX Runtime lists CUDA even when it cannot start it, and some faults show only when a network runs.
    """
    import onnxruntime

    failure = "ONNX Runtime fell back to the CPU"
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            onnxruntime.preload_dlls()
            # TF32 would move the scores away from the ones that were calibrated.
            session = _session(model, [(CUDA, {"use_tf32": "0"}), CPU])
        if session.get_providers()[0] == CUDA:
            first = on_cpu.get_inputs()[0]
            pinned = PinnedBatches(lambda features: session.run(None, {first.name: features})[0], first.shape[1])
            trial = np.random.default_rng(0).standard_normal((64, first.shape[1]), np.float32)
            ours = np.concatenate(pinned(len(trial), copying(trial)))
            theirs = on_cpu.run(None, {first.name: trial})[0]
            if np.allclose(ours, theirs, rtol=1e-2, atol=1e-2 * np.abs(theirs).max()):
                return pinned, None
            failure = "the GPU's scores differ from the CPU's"
    except Exception as error:  # ONNX Runtime's errors have no common base
        failure = " ".join(str(error).split())[-300:]
    if (unfit := cuda.unfit()) not in (None, cuda.NO_GPU):
        return None, unfit
    return None, failure if cuda.has_libraries() else f"{failure}; NVIDIA's libraries are missing: {cuda.GET_LIBRARIES}"


def _session(model: bytes, providers: list[Any]) -> Any:
    import onnxruntime

    onnxruntime.set_default_logger_severity(4)
    options = onnxruntime.SessionOptions()
    # The sensor brings its own threads, and ONNX Runtime's would spin while idle.
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model, options, providers=providers, enable_fallback=0)
    session.disable_fallback()
    return session
