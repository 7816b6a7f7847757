import json

import pytest
from support import run, scene, specsense

DEVICES = {
    "door bell": {"signal": {"kind": "pwm", "symbol_rate": "3k"}, "offset": "-60k"},
    "$garage$": {"signal": {"kind": "pwm", "symbol_rate": "6k", "coding": "manchester"}, "offset": "40k"},
}
USUAL = {"snr_db": 8, "start": 0.6, "on": "80ms", "off": "170ms"}


@pytest.fixture
def labelled(tmp_path):
    made = scene(rate="250k", duration=3, emitters=[USUAL | device for device in DEVICES.values()])
    made.samples().tofile(tmp_path / "r.sigmf-data")
    marks = [
        {"core:sample_start": b.start, "core:sample_count": b.stop - b.start, "core:label": list(DEVICES)[b.emitter]}
        | {"core:freq_lower_edge": 1e8 + b.lower_hz - 5e3, "core:freq_upper_edge": 1e8 + b.upper_hz + 5e3}
        for b in made.bursts()
    ]
    core = {"core:datatype": "cf32_le", "core:sample_rate": 250e3, "core:version": "1.2.0"}
    return tmp_path / "r.sigmf-meta", {
        "global": core,
        "captures": [{"core:sample_start": 0, "core:frequency": 1e8}],
        "annotations": marks,
    }


def test_own_kinds_are_named_at_another_rate_and_strangers_keep_their_modulation(labelled, tmp_path):
    path, metadata = labelled
    path.write_text(json.dumps(metadata))
    assert (
        "for $garage$, door bell"
        in specsense("train", "kinds", path, "-o", tmp_path / "m.onnx", "--examples", 400).stdout
    )
    strangers = [{"signal": "fsk"}, {"signal": {"kind": "pwm", "symbol_rate": 1000}}]
    emitters = [
        USUAL | device | {"offset": 7e4 * n + 3e4, "snr_db": -2}
        for n, device in enumerate([*DEVICES.values(), *strangers])
    ]
    events = run(scene(duration=1.5, seed=5, emitters=emitters).samples(), kinds=str(tmp_path / "m.onnx"))[1]
    names = [event.kind for event in sorted(events, key=lambda event: event.freq_lower_hz)]
    assert names == [kind for kind in (*DEVICES, "fsk", "ook") for _ in range(4)]


def test_labels_that_cannot_teach_are_refused(labelled):
    from specsense_training.kinds.own import train_own

    path, metadata = labelled
    first = metadata["annotations"][0]
    for marks, says in (
        ([], "no annotation"),
        ([first], "only once"),
        ([first | {"core:sample_start": 10**7}], "no signal"),
    ):
        path.write_text(json.dumps(metadata | {"annotations": marks}))
        with pytest.raises(ValueError, match=says):
            train_own([str(path)], 0, None, print)
