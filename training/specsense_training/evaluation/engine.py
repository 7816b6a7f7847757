"""Runs an experiment's grid into rows."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec
import numpy as np

from specsense_blocks.arrays import Floats
from specsense_blocks.detectors.base import IntervalTooShort
from specsense_blocks.detectors.card import load_model
from specsense_blocks.errors import InputError
from specsense_training.evaluation.experiment import Case, Experiment, Stimulus
from specsense_training.evaluation.hidden import separation
from specsense_training.evaluation.listeners import Listener, bare_detector, detector_name
from specsense_training.evaluation.rates import Row, detection_rate
from specsense_training.evaluation.stimuli import best_detection_rate, recording_path, trials


def run(
    experiment: Experiment, cache: Path, quick: bool = False, say: Callable[[str], None] = lambda _: None
) -> list[Row]:
    rows: list[Row] = []
    for panel in experiment.panels:
        reached: set[str] = set()
        idle: dict[object, Floats] = {}
        for cases in experiment.cases(panel, quick):
            recording = cases[0].stimulus.recording
            if recording and not recording_path(recording).exists():
                say(f"skipping {cases[0].title}: there is no {recording_path(recording)}")
                break
            say(f"{experiment.name}: {cases[0].title}, {experiment.x_label} {cases[0].x:g}")
            named = [(case, detector_name(case, cache)) for case in cases if case.label not in reached]
            rows += (fresh := list(_measure(experiment, named, idle)))
            reached |= {row.curve for row in fresh if experiment.target and row.low > experiment.target}
            if len(reached) >= 2:
                break
    return rows


def _measure(experiment: Experiment, named: list[tuple[Case, str]], idle: dict[object, Floats]) -> Iterator[Row]:
    if experiment.measure == "features":
        yield from (row for case, name in named for row in separation(case, Path(name)))
        return
    if experiment.measure == "microseconds":
        yield from (_timed(case, name) for case, name in named)
        return
    for stimulus in dict.fromkeys(case.stimulus for case, _ in named):
        group = [(case, name) for case, name in named if case.stimulus == stimulus and _applies(case, name)]
        # Idle trials do not depend on the signal, so a curve's points share them.
        keys = [(name, case.ofdm, stimulus.interval, stimulus.transitions and stimulus.snr_db) for case, name in group]
        new = {
            key: pair
            for key, pair in zip(keys, group, strict=True)
            if key not in idle and pair[0].threshold == "measured"
        }
        idle.update(zip(new, _listen(stimulus, list(new.values()), busy=False), strict=True))
        for (case, name), key, busy in zip(group, keys, _listen(stimulus, group, busy=True), strict=True):
            yield _row(experiment, case, name, busy, idle.get(key))


def _applies(case: Case, name: str) -> bool:
    """A sweep over lengths or profiles may leave a detector with too few samples, or with no model."""
    try:
        bare_detector(case, name)
    except InputError as error:
        if isinstance(error, IntervalTooShort) or (case.profile and "choose --profile" in str(error)):
            return False
        raise
    return True


def _listen(stimulus: Stimulus, named: list[tuple[Case, str]], busy: bool) -> list[Floats]:
    listeners = [Listener(case, name) for case, name in named]
    for batch in trials(stimulus, busy) if listeners else ():
        for listener in listeners:
            listener.hear(batch)
    return [listener.log_p() for listener in listeners]


def _row(experiment: Experiment, case: Case, name: str, busy: Floats, idle: Floats | None) -> Row:
    value, low, high = detection_rate(busy, idle, experiment.pfa)
    bound = best_detection_rate(case, experiment.pfa)
    if experiment.measure == "miss":
        value, low, high, bound = 1 - value, 1 - high, 1 - low, None if bound is None else 1 - bound
    return Row(
        panel=case.title,
        curve=case.label,
        x=case.x,
        value=value,
        low=low,
        high=high,
        trials=len(busy),
        bound=bound,
        paper=dict(case.paper).get(case.x),
        requested_pfa_gave=None if idle is None else float(np.mean(idle < np.log(experiment.pfa))),
        training_s=load_model(Path(name))[1].results["training_s"] if case.recipe else None,
    )


def _timed(case: Case, name: str) -> Row:
    """Time for each interval, in a batch."""
    detector, batch = (
        bare_detector(case, name),
        next(trials(msgspec.structs.replace(case.stimulus, trials=1000), False)),
    )
    times = []
    for _ in range(12):
        began = time.perf_counter()
        detector.detect(batch)
        times.append((time.perf_counter() - began) / len(batch) * 1e6)
    low, value, high = np.quantile(times[1:], [0, 0.5, 1]).tolist()
    return Row(panel=case.title, curve=case.label, x=case.x, value=value, low=low, high=high, trials=len(batch))


def beats_bound(experiment: Experiment, rows: list[Row]) -> list[Row]:
    """Rows that are better than possible by twice their interval, which chance does not explain: a leak."""
    sign = 1 if experiment.measure == "miss" else -1
    return [row for row in rows if row.bound is not None and sign * (row.bound - row.value) > row.high - row.low + 1e-3]
