"""Running a network with ONNX Runtime, on the device that was asked for."""

import contextlib
import ctypes
import functools
import io
import sys
from pathlib import Path
from typing import Any, Literal

import numpy as np

from specsense_blocks.arrays import Floats
from specsense_blocks.detectors import cuda
from specsense_blocks.detectors.card import Card, decode_card
from specsense_blocks.errors import InputError

Device = Literal["auto", "cpu", "cuda"]
CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
MAX_MODEL_BYTES = 200_000_000
# `auto` keeps to the CPU for less than these: copying and starting CUDA would take longer than the work.
SMALL_BATCH = 1 << 17  # input values
SHORT_RECORDING = 200_000_000  # samples

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the models inside the package; a checkout keeps them beside it.
MODELS = _PACKAGE / "models" if (_PACKAGE / "models").is_dir() else _PACKAGE.parent / "models"


class Network:
    """Maps (rows, inputs) float32 features to (rows, outputs) scores. Any thread may call it."""

    def __init__(self, model: bytes, device: Device = "cpu", origin: object = "the model") -> None:
        try:
            self._session = _session(model, [CPU])
        except Exception:  # ONNX Runtime's errors have no common base
            raise InputError(f"{origin} is not a working ONNX model: copy or train it again") from None
        on_gpu, failure = (None, None) if device == "cpu" else _cuda_session(model, self._session)
        if device == "cuda" and failure:
            raise no_cuda(failure)
        self._large, self.provider = on_gpu or self._session, CUDA if on_gpu else CPU
        self._least_large = SMALL_BATCH if device == "auto" else 0
        self.origin, self._made_from = origin, (model, device, origin)
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map
        self._input, self._outputs = self._session.get_inputs()[0].name, [self._session.get_outputs()[0].name]
        # On a CPU, a batch's activations should stay in the cache.
        self.batch_rows = 16384 if on_gpu else 512

    def __reduce__(self) -> tuple[Any, ...]:
        return Network, self._made_from  # a session cannot be pickled

    def __call__(self, features: Floats) -> Floats:
        session = self._large if features.size >= self._least_large else self._session
        scores: Floats = session.run(self._outputs, {self._input: features})[0]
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


def no_cuda(failure: str) -> InputError:
    return InputError(f"--device cuda cannot be had, so use --device auto or cpu: {failure}")


def load_model(path: Path, device: Device = "cpu") -> tuple[Network, Card]:
    """A detector's."""
    network = load_network(path, device)
    return network, _card_of(network)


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


@functools.lru_cache(maxsize=32)
def _card_of(network: Network) -> Card:
    return decode_card(network.metadata, network.origin)


@functools.cache
def has_cuda_driver() -> bool:
    try:
        return bool(ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1").cuInit(0) == 0)
    except OSError:
        return False


@functools.cache
def cuda_failure() -> str | None:
    """Why no network runs on CUDA here; None if one really does."""
    if not has_cuda_driver():
        return cuda.NO_GPU
    model = next(MODELS.glob("*.onnx")).read_bytes()
    return _cuda_session(model, _session(model, [CPU]))[1]


def _cuda_session(model: bytes, on_cpu: Any) -> tuple[Any, str | None]:
    """A session that has given the CPU's scores on the GPU, or why there is none.

    ONNX Runtime lists CUDA even when it cannot start it, and some faults show only when a network runs.
    """
    import onnxruntime

    if not has_cuda_driver():
        return None, cuda.NO_GPU
    failure = "ONNX Runtime fell back to the CPU"
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            onnxruntime.preload_dlls()
            # TF32 would move the scores away from the ones that were calibrated.
            session = _session(model, [(CUDA, {"use_tf32": "0"}), CPU])
        if session.get_providers()[0] == CUDA:
            first = on_cpu.get_inputs()[0]
            trial = {first.name: np.random.default_rng(0).standard_normal((64, first.shape[1]), np.float32)}
            ours, theirs = session.run(None, trial)[0], on_cpu.run(None, trial)[0]
            if np.allclose(ours, theirs, rtol=1e-2, atol=1e-2 * np.abs(theirs).max()):
                return session, None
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
