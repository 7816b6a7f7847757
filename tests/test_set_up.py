"""What ./run fetches, with stand-ins for the tools that would download it."""

import os
import shutil
import subprocess
import sys
import tomllib

import pytest
from support import ROOT

from specsense_blocks.detectors import cuda, network

# It installs an environment that holds only what ./run calls, and has a driver for the HackRF alone.
PIXI = """
echo "$*" >> "$HOME/pixi.log"
case $* in
    install*) bin=$(dirname "$4")/.pixi/envs/$6/bin; mkdir -p "$bin"
        printf '#!/bin/sh\\nexec %s "$@"\\n' "$PYTHON" > "$bin/python"; printf '#!/bin/sh\\n' > "$bin/specsense"; chmod +x "$bin"/* ;;
    add*hackrf*) lib=$4/.pixi/envs/default/lib/SoapySDR/modules0.8; mkdir -p "$lib"; touch "$lib/libHackRFSupport.so" ;;
esac
"""


class Checkout:
    def __init__(self, folder):
        self.root, self._tools = folder, folder / "tools"
        self._tools.mkdir()
        shutil.copytree(ROOT / ".pixi-config", folder / ".pixi-config")
        for name in ("run", "pyproject.toml"):
            shutil.copy(ROOT / name, folder)
        self.tool("pixi", PIXI)
        self.tool("uname", "echo Linux x86_64")
        self.tool("nvidia-smi", "exit 9")
        self.tool("gnuradio-companion", "")
        (self._tools / "pip.py").write_text("import sys; print('pip', *sys.argv[1:])")

    def tool(self, name, script):
        (self._tools / name).write_text(f"#!/bin/sh\n{script}\n")
        (self._tools / name).chmod(0o755)

    def run(self, *arguments):
        environment = {"PATH": f"{self._tools}:{os.environ['PATH']}", "HOME": self.root, "PYTHON": sys.executable}
        environment |= {"SPECSENSE_SYSTEM_PREFIXES": self.root / "usr", "PYTHONPATH": self._tools}
        return subprocess.run([self.root / "run", *arguments], env=environment, capture_output=True, text=True).stderr

    def drivers(self):
        return {path.name for path in self.root.glob(".pixi/envs/default/lib/SoapySDR/*/*") if path.exists()}


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path)


def test_a_driver_comes_from_conda_forge_once(checkout):
    (checkout.root / "d.toml").write_text('source = "soapy:serial=1,driver=hackrf"  # or soapy:driver=airspy')
    assert "Installing the hackrf driver" in checkout.run("daemon", checkout.root / "d.toml")
    assert checkout.run("sense", "soapy:hackrf") == "" and checkout.drivers() == {"libHackRFSupport.so"}


def test_failing_that_one_command_gets_the_systems(checkout):
    assert "sudo apt install soapysdr-module-rtlsdr" in checkout.run("sense", "soapy:driver=rtlsdr")
    (modules := checkout.root / "usr/lib/x86_64-linux-gnu/SoapySDR/modules0.8").mkdir(parents=True)
    (modules / "librtlsdrSupport.so").touch()
    assert checkout.run("grc", ROOT / "apps" / "live_radio.grc") == "" and checkout.drivers() == {"librtlsdrSupport.so"}


@pytest.mark.parametrize(("host", "platform"), [("Linux aarch64", "linux-aarch64"), ("Darwin arm64", "osx-arm64")])
def test_it_solves_for_the_hosts_platform(checkout, host, platform):
    checkout.tool("uname", f"echo {host}")
    checkout.run("--version")
    manifest = checkout.root / (checkout.root / "pixi.log").read_text().split()[3]
    pixi = tomllib.loads(manifest.read_text())["tool"]["pixi"]
    assert pixi["workspace"]["platforms"] == [platform] and list(pixi["environments"]) == ["default"]
    assert (manifest.parent / pixi["pypi-dependencies"]["specsense"]["path"]).samefile(checkout.root)
    assert (manifest.parent / pixi["workspace"]["conda-pypi-map"]["conda-forge"]).is_file()


@pytest.mark.skipif(cuda.has_libraries(), reason="NVIDIA's libraries are installed")
@pytest.mark.parametrize(
    ("gpu", "options", "installs"),
    [
        ("590.1, 9.0", "--detectors mlp", True),
        ("590.1, 9.0", "", False),
        ("590.1, 9.0", "--profile wifi --device cpu", False),
        ("470.1, 9.0", "--detectors mlp", False),
        ("590.1, 3.7", "--detectors mlp", False),
    ],
)
def test_nvidias_libraries_come_when_a_network_could_use_them(checkout, gpu, options, installs):
    checkout.tool("nvidia-smi", f"echo {gpu}")
    assert ("pip install --quiet onnxruntime-gpu[cuda" in checkout.run("sense", "a.cu8", *options.split())) == installs


@pytest.mark.skipif(bool(cuda.driver()) or cuda.has_libraries(), reason="this computer has CUDA")
@pytest.mark.parametrize(
    ("gpu", "reason"), [("470.1, 9.0", "this is 470.1"), ("590.1, 3.7", "GPU has 3.7"), ("590.1, 9.0", "are missing")]
)
def test_the_true_reason_is_given_when_cuda_does_not_start(checkout, monkeypatch, gpu, reason):
    checkout.tool("nvidia-smi", f"echo {gpu}")
    monkeypatch.setenv("PATH", str(checkout.root / "tools"))
    monkeypatch.setattr(cuda, "driver", lambda: True)
    monkeypatch.setattr(cuda, "unfit", cuda.unfit.__wrapped__)
    assert reason in network.cuda_failure.__wrapped__()
