import os
import subprocess
import sys

from support import ROOT


def test_a_wheel_senses_with_its_own_models_outside_the_checkout(tmp_path):
    install = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--quiet",
        "--no-deps",
        "--no-build-isolation",
        "--target",
        tmp_path / "site",
        ROOT,
    ]
    subprocess.run(install, check=True, capture_output=True)
    program = (
        "from specsense_blocks.detectors.registry import *; from specsense_blocks.gr.environment import BLOCKS\n"
        "from specsense_training.recipe import shipped; import numpy as np\n"
        "tone = build_detector('mlp', Setting(111)).detect(np.ones(400, complex))\n"
        "print(MODELS, len(list(BLOCKS.iterdir())), len(shipped('recipes')), len(shipped('experiments')), tone.log_p[0])"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    models, *counts, log_p = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, env=environment, capture_output=True, text=True, check=True
    ).stdout.split()
    assert models.startswith(str(tmp_path))
    assert list(map(int, counts)) == [
        len(list((ROOT / folder).iterdir())) for folder in ("grc", "training/recipes", "training/experiments")
    ]
    assert float(log_p) < -10
