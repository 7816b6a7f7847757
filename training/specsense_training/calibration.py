"""Measures a network's scores on fresh noise, which is what turns a score into a p-value."""

import numpy as np
from numpy.random import Generator

from specsense_blocks.arrays import Floats
from specsense_blocks.detectors.card import Contract, Null
from specsense_blocks.detectors.network import Network
from specsense_blocks.detectors.neural import WindowScorer
from specsense_blocks.detectors.signature import SignatureFeatures
from specsense_blocks.dsp.tails import table_log_sf
from specsense_blocks.errors import SpecsenseError
from specsense_blocks.simulation.waveform import white_noise

_FEWEST_BEYOND = 50  # the table ends where this many trials lie above it
_LEVEL_STEP = 0.1


def calibrate_windows(network: Network, contract: Contract, rng: Generator, trials: int) -> Null:
    """Score consecutive windows of one stream, as the sensor will, so that their correlation shows."""
    scorer = WindowScorer(network, contract)
    rows = min(trials, 1 + (1 << 19) // contract.window)
    starts = contract.margin + contract.window * np.arange(rows)
    scores, louder, softer = [], [], []
    for index in range(-(-trials // rows)):
        noise = white_noise(rng, rows * contract.window + 2 * contract.margin)
        scores.append(scorer(noise, starts))
        if index < 4:
            louder.append(scorer(noise * np.float32(np.exp(_LEVEL_STEP / 2)), starts))
            softer.append(scorer(noise * np.float32(np.exp(-_LEVEL_STEP / 2)), starts))
    return _null(np.concatenate(scores), (np.concatenate(louder), np.concatenate(softer)))


def calibrate_features(network: Network, features: SignatureFeatures, rng: Generator, trials: int) -> Null:
    rows = min(trials, 20_000)
    return _null(np.concatenate([network(features.on_noise(rng, rows))[:, 0] for _ in range(trials // rows)]), None)


def _null(scores: Floats, at_other_levels: tuple[Floats, Floats] | None) -> Null:
    deepest = np.log(_FEWEST_BEYOND / len(scores))
    log_p = np.concatenate([np.log(np.linspace(1, 0.1, 100, endpoint=False)), np.linspace(np.log(0.1), deepest, 100)])
    knots, first = np.unique(np.quantile(scores, 1 - np.exp(log_p)), return_index=True)
    log_p = log_p[first]
    tail = log_p < deepest + np.log(20)
    if tail.sum() < 2:
        raise SpecsenseError("the network gives one score for all noise: lower the learning rate and train again")
    slope = -float(np.polyfit(knots[tail], log_p[tail], 1)[0])
    evidence = -table_log_sf(scores, knots, log_p, slope)
    correlation = float(np.corrcoef(evidence[1:], evidence[:-1])[0, 1])
    level_dof = 0.0
    if at_other_levels:
        louder, softer = (table_log_sf(part, knots, log_p, slope).mean() for part in at_other_levels)
        level_dof = float((softer - louder) / (2 * _LEVEL_STEP)) ** 2
    return Null(
        scores=knots.tolist(),
        log_p=log_p.tolist(),
        slope=slope,
        trials=len(scores),
        mean_evidence=float(evidence.mean()),
        neighbour_correlation=correlation,
        level_dof=round(level_dof, 3),
    )
