"""Gradient descent on streamed examples, with early stopping and checkpoints that resume exactly."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from specsense_blocks.arrays import Floats
from specsense_training.layers import dense_layers
from specsense_training.recipe import Schedule

Draw = Callable[[np.random.Generator, int, bool], tuple[Floats, Floats]]  # rows, and whether for validation
Progress = Callable[[str, float], None]  # a stage and the share of it that is done
_ROWS_AT_ONCE = 20_000

tf.get_logger().setLevel("ERROR")  # it takes one trace for each stage to be a mistake


class Stage:
    """Minimises one loss. Every round's examples follow from the seed, so a resumed run ends the same."""

    def __init__(self, name: str, seed: list[int], schedule: Schedule, draw: Draw, checkpoint: Path | None) -> None:
        self.name, self._seed, self._schedule, self._draw, self._checkpoint = name, seed, schedule, draw, checkpoint

    def fit(self, loss: Callable[[Any, Any], Any], variables: list[Any], examples: int, progress: Progress) -> float:
        """Leave `variables` at their best, and return the validation loss there."""
        schedule = self._schedule
        rounds = min(schedule.rounds, max(1, examples // (2 * schedule.validation_examples)))
        steps = max(1, examples // rounds // schedule.batch)
        rate = keras.optimizers.schedules.CosineDecay(schedule.learning_rate, steps * rounds, alpha=0.02)
        optimiser = keras.optimizers.Adam(rate, weight_decay=schedule.weight_decay or None)
        optimiser.build(variables)

        def descend(inputs: Any, labels: Any) -> None:
            def step(index: Any) -> Any:
                with tf.GradientTape() as tape:
                    value = loss(inputs[index], labels[index])
                optimiser.apply(tape.gradient(value, variables), variables)
                return (index + 1,)

            tf.while_loop(lambda index: index < tf.shape(inputs)[0], step, (0,), parallel_iterations=1)

        validation = self._draw(np.random.default_rng([*self._seed, 0]), schedule.validation_examples, True)
        shapes = [tf.TensorSpec((None, schedule.batch, *part.shape[1:])) for part in validation]
        compiled = tf.function(descend, input_signature=shapes, autograph=False)
        state = [*variables, *optimiser.variables]
        losses, best = self._restore(state, variables)
        while len(losses) < rounds and (not losses or len(losses) - np.argmin(losses) <= schedule.patience):
            rng = np.random.default_rng([*self._seed, 1 + len(losses)])
            at_once = max(1, _ROWS_AT_ONCE // schedule.batch)
            for done in range(0, steps, at_once):
                drawn = self._draw(rng, min(at_once, steps - done) * schedule.batch, False)
                compiled(*(part.reshape(-1, schedule.batch, *part.shape[1:]) for part in drawn))
            losses.append(float(loss(*validation)))
            if losses[-1] == min(losses):
                best = [variable.numpy() for variable in variables]
            self._save(losses, [*best, *(variable.numpy() for variable in state)])
            progress(f"{self.name} (loss {min(losses):.4f})", len(losses) / rounds)
        for variable, value in zip(variables, best, strict=True):
            variable.assign(value)
        return min(losses)

    def _restore(self, state: list[Any], variables: list[Any]) -> tuple[list[float], list[Floats]]:
        if not (self._checkpoint and self._checkpoint.exists()):
            return [], [variable.numpy() for variable in variables]
        with np.load(self._checkpoint) as saved:
            losses, *arrays = (saved[f"arr_{index}"] for index in range(len(saved.files)))
        for variable, value in zip(state, arrays[len(variables) :], strict=True):
            variable.assign(value)
        return list(losses), arrays[: len(variables)]

    def _save(self, losses: list[float], arrays: list[Floats]) -> None:
        if self._checkpoint:
            partial = self._checkpoint.with_suffix(".partial.npz")
            np.savez(partial, losses, *arrays)
            partial.replace(self._checkpoint)


def _cross_entropy(targets: Any, logits: Any) -> Any:
    return tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(targets, logits))


def classification_loss(model: Any) -> Callable[[Any, Any], Any]:
    return lambda inputs, labels: _cross_entropy(labels, model(inputs)[:, 0])


def autoencoder_loss(model: Any, depth: int) -> tuple[Callable[[Any, Any], Any], list[Any]]:
    """The paper's greedy step for one hidden layer: tied weights, and cross-entropy on the reconstruction."""
    *below, layer = dense_layers(model)[: depth + 1]
    decoder_bias = keras.Variable(np.zeros(layer.kernel.shape[0], np.float32))

    def loss(inputs: Any, labels: Any) -> Any:
        for lower in below:
            inputs = lower(inputs)
        # Cross-entropy needs targets between 0 and 1, which samples are not.
        targets = inputs if below else tf.sigmoid(inputs)
        return _cross_entropy(targets, tf.matmul(layer(inputs), layer.kernel, transpose_b=True) + decoder_bias)

    return loss, [*layer.weights, decoder_bias]
