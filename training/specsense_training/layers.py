"""The Keras model of a recipe, and its plain form: a stack of matrices."""

from typing import Any, NamedTuple

import keras
import numpy as np

from specsense_blocks.arrays import Floats
from specsense_blocks.detectors.card import Contract
from specsense_blocks.detectors.features import CYCLIC_SHAPE
from specsense_blocks.detectors.narrow_energy import BANDWIDTH, low_pass_matrix
from specsense_training.recipe import Layout


class Affine(NamedTuple):
    weights: Floats
    bias: Floats
    activation: str


def front_matrix(contract: Contract, layout: Layout, width: int) -> Floats | None:
    """The fixed linear step in front of the network, over features that hold I and then Q."""
    if layout.front == "low-pass":
        return np.kron(np.eye(2, dtype=np.float32), low_pass(contract))
    if layout.front == "none":
        return None
    length = contract.window + 2 * contract.margin
    dft = np.fft.fft(np.eye(length), norm="ortho")
    spectrum = np.block([[dft.real, dft.imag], [-dft.imag, dft.real]])
    return np.hstack([np.eye(width), np.pad(spectrum, ((0, width - 2 * length), (0, 0)))]).astype(np.float32)


def low_pass(contract: Contract) -> Floats:
    return low_pass_matrix(contract.window, 2 * contract.margin + 1, BANDWIDTH)


def build_model(layout: Layout, inputs: int, seed: int, outputs: int = 1) -> Any:
    """A detector has one output: the logit, which is the difference of the papers' two softmax inputs."""
    keras.utils.set_random_seed(seed)
    layers = [keras.Input((inputs,))]
    if layout.convolution_filters:
        layers += [
            keras.layers.Reshape((*CYCLIC_SHAPE, 1)),
            keras.layers.Conv2D(layout.convolution_filters, 4, activation=layout.activation),
            keras.layers.Flatten(),
        ]
    layers += [keras.layers.Dense(units, layout.activation) for units in layout.hidden]
    return keras.Sequential([*layers, keras.layers.Dense(outputs)])


def dense_layers(model: Any) -> list[Any]:
    return [layer for layer in model.layers if isinstance(layer, keras.layers.Dense)]


def as_matrices(model: Any) -> list[Affine]:
    """Every weighted layer as a matrix. A convolution is one too: its response to each unit input."""
    stack = []
    for layer in model.layers:
        if not layer.weights:
            continue
        weights, bias = layer.get_weights()
        if isinstance(layer, keras.layers.Conv2D):
            impulses = np.eye(model.input_shape[1], dtype=np.float32).reshape(-1, *CYCLIC_SHAPE, 1)
            weights = np.asarray(layer.convolution_op(impulses, layer.kernel)).reshape(len(impulses), -1)
            bias = np.resize(bias, weights.shape[1])
        stack.append(Affine(weights, bias, layer.activation.__name__))
    return stack


def keep_best_units(model: Any, smaller: Any, inputs: Floats) -> None:
    """Fill `smaller` with the hidden units of `model` that matter most on `inputs`.

    Each dropped unit is replaced by its least-squares estimate from those that stay.
    """
    from scipy.linalg import qr

    layers, targets = dense_layers(model), dense_layers(smaller)
    weights, bias = layers[0].get_weights()
    for layer, following, target in zip(layers, layers[1:], targets, strict=False):
        inputs = np.asarray(layer(inputs))
        onward, onward_bias = following.get_weights()
        weighted = (inputs - inputs.mean(axis=0)) * np.linalg.norm(onward, axis=1)
        kept = qr(weighted, mode="r", pivoting=True)[1][: target.units]
        target.set_weights([weights[:, kept], bias[kept]])
        basis = np.hstack([inputs[:, kept], np.ones((len(inputs), 1))])
        solved = np.linalg.lstsq(basis, inputs @ onward + onward_bias, rcond=1e-6)[0]
        weights, bias = solved[:-1], solved[-1]
    targets[-1].set_weights([weights, bias])
