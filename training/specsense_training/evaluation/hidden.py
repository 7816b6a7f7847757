"""How far apart a network holds busy and idle examples: at its input, and in its last hidden layer."""

from pathlib import Path

import numpy as np
import onnx

from specsense_blocks.detectors.card import load_model
from specsense_blocks.detectors.features import WindowFeatures
from specsense_blocks.detectors.network import Network
from specsense_training.evaluation.experiment import Case
from specsense_training.evaluation.rates import Row
from specsense_training.evaluation.stimuli import trials

_POINTS = 300


def separation(case: Case, path: Path) -> list[Row]:
    """Each row is one example on its layer's first two principal components, as `x` and `value`."""
    batch = np.vstack([next(trials(case.stimulus, busy))[:_POINTS] for busy in (False, True)])
    inputs = WindowFeatures(load_model(path)[1].contract)(batch.ravel(), np.arange(0, batch.size, batch.shape[1]))
    model = onnx.load(path)
    last = [node for node in model.graph.node if node.op_type in ("Sigmoid", "Relu")][-1]
    model.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info(last.output[0], onnx.TensorProto.FLOAT, None))
    rows = []
    for layer, values in (("input", inputs), ("hidden layer", Network(model.SerializeToString())(inputs))):
        centred = values - values.mean(axis=0)
        points = centred @ np.linalg.svd(centred, full_matrices=False)[2][:2].T
        rows += [
            Row(
                panel=f"{case.title}: {case.label} {layer}",
                curve="busy" if 2 * n >= len(points) else "idle",
                x=x,
                value=y,
                low=y,
                high=y,
                trials=1,
            )
            for n, (x, y) in enumerate(points.tolist())
        ]
    return rows
