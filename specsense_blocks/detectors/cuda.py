"""Whether this computer's GPU suits the installed ONNX Runtime, and if it does not, why."""

import ctypes
import functools
import importlib.metadata
import shutil
import subprocess
import sys

# For each major version of CUDA: the oldest driver, and the lowest compute capability.
_NEEDS = {12: (525, 5.0), 13: (580, 7.5)}
NO_GPU = "there is no NVIDIA GPU, or its driver is not installed"
GET_LIBRARIES = "run `./run doctor`, or with pip, install specsense with its `cuda` extra"


@functools.cache
def driver() -> ctypes.CDLL | None:
    """NVIDIA's driver, if it is installed and finds a GPU."""
    try:
        library = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    return None if library.cuInit(0) else library


@functools.cache
def unfit() -> str | None:
    """What no library would mend; None if nothing is known to be wrong."""
    if not (tool := shutil.which("nvidia-smi")):
        return NO_GPU
    try:
        query = [tool, "--query-gpu=driver_version,compute_cap", "--format=csv,noheader"]
        answer = subprocess.run(query, capture_output=True, text=True, timeout=20).stdout
        driver, capability = answer.splitlines()[0].split(", ")
        driver_major, level = int(driver.partition(".")[0]), float(capability)
    except (subprocess.TimeoutExpired, OSError, IndexError, ValueError):
        return "NVIDIA's driver does not answer: see what nvidia-smi says"
    import onnxruntime

    if "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
        return "this ONNX Runtime has no CUDA: remove onnxruntime, and install onnxruntime-gpu in its place"
    major = int(getattr(onnxruntime, "cuda_version", "12").partition(".")[0])
    least_driver, least_level = _NEEDS.get(major, _NEEDS[max(_NEEDS)])
    if level < least_level:
        return f"ONNX Runtime's CUDA {major} needs compute capability {least_level}, and this GPU has {capability}"
    if driver_major < least_driver:
        return f"ONNX Runtime's CUDA {major} needs NVIDIA's driver {least_driver}, and this is {driver}: upgrade it"
    return None


def has_libraries() -> bool:
    """Whether pip has installed NVIDIA's. The system may have its own."""
    return any(
        (package.name or "").lower().startswith("nvidia-cudnn") for package in importlib.metadata.distributions()
    )
