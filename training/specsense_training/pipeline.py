"""From a recipe to a calibrated model: fit, export, check against Keras, calibrate, test."""

import hashlib
import os
import time
from pathlib import Path
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import msgspec
import numpy as np

from specsense_blocks.arrays import Floats
from specsense_blocks.detectors.base import Detector
from specsense_blocks.detectors.card import Card
from specsense_blocks.detectors.network import Network
from specsense_blocks.detectors.neural import NeuralDetector
from specsense_blocks.detectors.registry import signature_features
from specsense_blocks.detectors.signature import SignatureDetector
from specsense_blocks.errors import SpecsenseError
from specsense_training import calibration, export
from specsense_training.dataset import Dataset, SignatureDataset, WindowDataset, labelled
from specsense_training.examples import Examples, SimulatedExamples
from specsense_training.fitting import Progress, Stage, autoencoder_loss, classification_loss
from specsense_training.layers import Affine, as_matrices, build_model, front_matrix, keep_best_units, low_pass
from specsense_training.recipe import Recipe

_EXPORT_TOLERANCE = 0.02  # of the scores' standard deviation
_CALIBRATION, _TEST, _CHECK = 1000, 1001, 1002  # seed streams that no training stage uses


def train(recipe: Recipe, checkpoints: Path | None = None, progress: Progress = lambda *_: None) -> bytes:
    """The ONNX file of a recipe. With a folder for `checkpoints`, an interrupted run goes on where it was."""
    began, contract = time.perf_counter(), recipe.input
    if recipe.recordings:
        from specsense_training.own_signals import open_recordings

        training, held_out, rate_hz = open_recordings(recipe.recordings, contract.window + 2 * contract.margin)
        contract = msgspec.structs.replace(contract, rate_hz=rate_hz)
        members = [_Member(recipe, WindowDataset(contract, training), WindowDataset(contract, held_out))]
        test_examples: Examples = held_out
    else:
        test_examples = SimulatedExamples(recipe.data)
        members = [_simulated_member(recipe, snr_db) for snr_db in contract.bank_snr_db or [None]]
    stacks = [member.fit(index, checkpoints, progress) for index, member in enumerate(members)]
    basis = export.filter_basis(low_pass(contract)) if recipe.network.front == "low-pass" else None
    model = export.to_onnx(stacks, members[0].front, basis)
    network = Network(model.SerializeToString())
    results = {"export_error": max(member.check(network, index) for index, member in enumerate(members))}
    results["training_s"] = time.perf_counter() - began

    progress("calibrating", 0)
    rng, trials = np.random.default_rng([recipe.seed, _CALIBRATION]), recipe.training.calibration_windows
    if isinstance(dataset := members[0].held_out, SignatureDataset):
        null, *shorter = (
            calibration.calibrate_features(network, kind, rng, trials) for kind in dataset.by_missing_cues()
        )
        features = signature_features(contract, contract.window, dataset.rate_hz(recipe.data.sources[0]))
        detector: Detector = SignatureDetector(features, network, [null, *shorter][features.missing])
        test_examples = SimulatedExamples(msgspec.structs.replace(recipe.data, sources=recipe.data.sources[:1]))
    else:
        null, shorter = calibration.calibrate_windows(network, contract, rng, trials), []
        detector = NeuralDetector(contract.window, network, contract, null)
    progress("calibrating", 1)
    results |= _test(recipe, detector, test_examples)
    card = Card(
        name=recipe.name,
        description=recipe.description,
        contract=contract,
        null=null,
        shorter_nulls=tuple(shorter),
        seed=recipe.seed,
        recipe=msgspec.to_builtins(recipe),
        results={name: float(f"{value:.4g}") for name, value in results.items()},
    )
    return export.with_card(model, card)


class _Member:
    """One network. A bank has one for each SNR."""

    def __init__(self, recipe: Recipe, dataset: Dataset, held_out: Dataset) -> None:
        self._recipe, self._dataset, self.held_out = recipe, dataset, held_out
        self.front = front_matrix(recipe.input, recipe.network, dataset.width)
        self._model: Any = None
        self._fixed: tuple[Floats, Floats] | None = None
        self._shift, self._scale = 0.0, 1.0

    def _inputs(self, features: Floats) -> Floats:
        return features if self.front is None else features @ self.front

    def _draw(self, rng: np.random.Generator, rows: int, validating: bool = False) -> tuple[Floats, Floats]:
        if (distinct := self._recipe.training.distinct_examples) and not validating:
            self._fixed = self._fixed or labelled(self._dataset, np.random.default_rng(self._recipe.seed), distinct)
            chosen = rng.integers(distinct, size=rows)
            return self._inputs(self._fixed[0][chosen]), self._fixed[1][chosen]
        features, labels = labelled(self.held_out if validating else self._dataset, rng, rows)
        return self._inputs(features), labels

    def fit(self, index: int, checkpoints: Path | None, progress: Progress) -> list[Affine]:
        recipe, schedule, layout = self._recipe, self._recipe.training, self._recipe.network
        digest = hashlib.sha256(msgspec.json.encode(recipe)).hexdigest()[:12]
        numbers = iter(range(_CALIBRATION))

        def run(name: str, loss: Any, variables: list[Any], examples: int) -> None:
            number = next(numbers)
            path = checkpoints and checkpoints / f"{digest}-{number}.npz"
            Stage(name, [recipe.seed, number, index], schedule, self._draw, path).fit(
                loss, variables, examples, progress
            )

        inputs = self._dataset.width if self.front is None else self.front.shape[1]
        model = build_model(layout, inputs, recipe.seed)
        for depth in range(len(layout.hidden) if schedule.pretrain_examples else 0):
            run(f"pre-training layer {depth + 1}", *autoencoder_loss(model, depth), schedule.pretrain_examples)
        run("training", classification_loss(model), model.trainable_weights, schedule.examples)
        if schedule.prune_to:
            halfway = tuple(round((a * b) ** 0.5) for a, b in zip(layout.hidden, schedule.prune_to, strict=True))
            for hidden in (halfway, schedule.prune_to):
                smaller = build_model(msgspec.structs.replace(layout, hidden=hidden), inputs, recipe.seed)
                keep_best_units(model, smaller, self._draw(np.random.default_rng(recipe.seed), 20_000)[0])
                model = smaller
                run(
                    f"pruning to {hidden}", classification_loss(model), model.trainable_weights, schedule.prune_examples
                )
        self._model, stack = model, as_matrices(model)
        if recipe.input.bank_snr_db:
            # Members are calibrated together, so their scores on noise must be alike.
            idle = self._keras_scores(self.held_out.draw(np.random.default_rng(recipe.seed), 5000, False))
            self._shift, self._scale = float(idle.mean()), float(idle.std())
            weights, bias, activation = stack[-1]
            stack[-1] = Affine(weights / self._scale, (bias - self._shift) / self._scale, activation)
        return stack

    def _keras_scores(self, features: Floats) -> Floats:
        scores: Floats = (np.asarray(self._model(self._inputs(features)))[:, 0] - self._shift) / self._scale
        return scores

    def check(self, network: Network, column: int) -> float:
        """The largest difference between Keras and the exported graph, in standard deviations of the score."""
        features = labelled(self.held_out, np.random.default_rng([self._recipe.seed, _CHECK]), 1000)[0]
        expected = self._keras_scores(features)
        error = float(np.abs(network(features)[:, column] - expected).max() / expected.std())
        if not error <= _EXPORT_TOLERANCE:
            raise SpecsenseError(
                f"the exported model differs from Keras by {error:.2g} deviations: did training diverge?"
            )
        return error


def _simulated_member(recipe: Recipe, snr_db: float | None) -> _Member:
    if snr_db is not None:
        recipe = msgspec.structs.replace(recipe, data=msgspec.structs.replace(recipe.data, snr_db=(snr_db, snr_db)))
    if recipe.input.features == "signature":
        dataset: Dataset = SignatureDataset(recipe.input, recipe.data)
    else:
        dataset = WindowDataset(recipe.input, SimulatedExamples(recipe.data))
    return _Member(recipe, dataset, dataset)


def _test(recipe: Recipe, detector: Detector, examples: Examples) -> dict[str, float]:
    """False alarms and detection at a requested Pfa of 0.01, on examples that nothing else has seen."""
    rng, rows = np.random.default_rng([recipe.seed, _TEST]), recipe.training.validation_examples

    def log_p(busy: bool) -> Floats:
        batches = (examples.draw(rng, 500, detector.interval, recipe.input.margin, busy) for _ in range(0, rows, 500))
        return np.concatenate([detector.detect(batch).log_p for batch in batches])

    return {name: float(np.mean(log_p(busy) < np.log(0.01))) for name, busy in (("pfa", False), ("pd", True))}
