"""From examples to a model that names signals: fit, export, check against Keras, test."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import numpy as np
import tensorflow as tf

from specsense_blocks.arrays import Floats, Indices
from specsense_blocks.detectors.network import Network
from specsense_blocks.errors import SpecsenseError
from specsense_blocks.kinds.features import ABSOLUTE, COUNT
from specsense_blocks.kinds.model import METADATA_KEY, OTHER, SURE, KindsCard, softmax
from specsense_training import export
from specsense_training.fitting import Progress, Stage
from specsense_training.kinds.examples import BATCH, CLASSES, simulate
from specsense_training.layers import Affine, as_matrices, build_model
from specsense_training.recipe import Layout, Schedule

EXAMPLES = 600_000
_EPOCHS = 24
_JITTER = 0.2  # of each feature's deviation, so that no name rests on a detail of the simulator
_EXPORT_TOLERANCE = 1e-3  # of a probability


class Labelled(NamedTuple):
    features: Floats
    labels: Indices


def simulated(seed: int, examples: int, progress: Progress) -> Labelled:
    batches = []
    for batch in simulate(seed, examples):
        batches.append(batch)
        if len(batches) % 20 == 0:
            progress("simulating", len(batches) * BATCH / examples)
    return Labelled(*map(np.concatenate, zip(*batches, strict=True)))


def train_shipped(seed: int, examples: int | None, progress: Progress) -> bytes:
    features, labels = simulated(seed, max(examples or EXAMPLES, 2 * BATCH), progress)
    held = -(-len(labels) // 20 // BATCH) * BATCH
    training, held_out = Labelled(features[held:], labels[held:]), Labelled(features[:held], labels[:held])
    description = "Names signals by their modulation. It was trained on simulation alone"
    return fit(training, held_out, CLASSES, description, seed, progress, absolute=False)


def fit(
    training: Labelled,
    held_out: Labelled,
    kinds: Sequence[str],
    description: str,
    seed: int,
    progress: Progress,
    absolute: bool,
) -> bytes:
    """The ONNX file. Unless `absolute`, the network is not told any rate in hertz."""
    mean, scale = training.features.mean(axis=0), 1 / (training.features.std(axis=0) + np.float32(0.01))
    scale[-ABSOLUTE:] = 3 * absolute  # they are logarithms, in which a third is a clear difference
    targets = np.eye(len(kinds), dtype=np.float32)

    def draw(rng: np.random.Generator, rows: int, validating: bool) -> tuple[Floats, Floats]:
        features, labels = held_out if validating else training
        chosen = rng.integers(len(labels), size=rows)
        jitter = rng.standard_normal((rows, COUNT), np.float32) * np.float32(_JITTER * (not validating))
        return (features[chosen] - mean) * scale + jitter, targets[labels[chosen]]

    def loss(inputs: Any, wanted: Any) -> Any:
        return tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(wanted, model(inputs)))

    model = build_model(Layout(hidden=(192, 96), activation="relu"), COUNT, seed, len(kinds))
    schedule = Schedule(learning_rate=3e-3, weight_decay=0.05, rounds=10, validation_examples=20_000)
    examples = max(_EPOCHS * len(training.labels), 400_000)
    Stage("training", [seed], schedule, draw, None).fit(loss, model.trainable_weights, examples, progress)

    (weights, bias, activation), *later = as_matrices(model)
    first = Affine(scale[:, None] * weights, bias - (mean * scale) @ weights, activation)
    graph = export.to_onnx([[first, *later]], None, None)
    shares = softmax(Network(graph.SerializeToString())(held_out.features))
    error = float(np.abs(shares - softmax(np.asarray(model((held_out.features - mean) * scale)))).max())
    if not error <= _EXPORT_TOLERANCE:
        raise SpecsenseError(f"the exported model differs from Keras by {error:.2g}: did training diverge?")
    said, nameable = shares.argmax(axis=1), held_out.labels != kinds.index(OTHER)
    named = (shares.max(axis=1) >= SURE) & (said != kinds.index(OTHER))
    right, wrong = (named & (said == held_out.labels))[nameable].mean(), (named & (said != held_out.labels)).mean()
    results = {name: float(f"{value:.4g}") for name, value in (("named", right), ("misnamed", wrong))}
    card = KindsCard(description=description, kinds=tuple(kinds), seed=seed, results=results)
    return export.with_card(graph, card, METADATA_KEY)
