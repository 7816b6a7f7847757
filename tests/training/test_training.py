import csv

import numpy as np
import pytest
from specsense_training.evaluation import engine, results
from specsense_training.evaluation.experiment import load_experiment
from specsense_training.evaluation.rates import Row
from specsense_training.own_signals import _split
from specsense_training.pipeline import train
from specsense_training.recipe import load_recipe, shipped
from support import RECORDINGS, assert_rate, busy_share, by_truth, needs_recordings, run, specsense

from specsense_blocks import InputError, open_recording
from specsense_blocks.detectors.network import Network
from specsense_blocks.simulation.catalogue import open_scene

SMALL = {
    "examples": 30_000,
    "pretrain_examples": 2000,
    "validation_examples": 1000,
    "calibration_windows": 20_000,
    "rounds": 4,
}


@pytest.mark.parametrize("name", ["sae-ss", "sae-tf-af", "sae-tf-ts1", "ann", "cnn", "mlp"])
def test_each_kind_of_network_trains_and_senses_at_its_pfa(name, tmp_path):
    schedule = {"cnn": {"pretrain_examples": 0}, "mlp": {"prune_examples": 10_000}, "ann": {}}
    # A sigmoid stack on raw samples is slow to find their power.
    changes = {"training": SMALL | schedule.get(name, {"examples": 200_000})}
    if "ts1" in name:
        changes["input"] = {"bank_snr_db": [0, 8]}
    (path := tmp_path / "m.onnx").write_bytes(train(load_recipe(name, changes)))
    made = open_scene("qpsk,snr_db=3" if name == "mlp" else "ofdm,snr_db=8")
    busy, idle = by_truth(run(made.samples(), detectors=[str(path)], noise_db=-30, pfa=0.01, events=False)[0], made)
    assert busy_share(busy) > 0.9
    assert_rate([d.state == "busy" for d in idle], 0.01)


def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path):
    recipe, stages = load_recipe("sae-ss", {"training": SMALL}), []

    def interrupt(stage, share):
        if stage.startswith("training") and share == 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(recipe, tmp_path, interrupt)
    resumed = Network(train(recipe, tmp_path, lambda stage, share: stages.append(share)))
    features = np.random.default_rng(0).standard_normal((50, 288), np.float32)
    assert stages[0] == 0.75
    np.testing.assert_allclose(resumed(features), Network(train(recipe))(features), atol=1e-4)


def test_training_stops_early_once_it_only_memorises():
    shares = []
    schedule = SMALL | {
        "examples": 200_000,
        "distinct_examples": 200,
        "pretrain_examples": 0,
        "rounds": 20,
        "patience": 2,
    }
    train(
        load_recipe("sae-ss", {"training": schedule}),
        progress=lambda stage, share: shares.append(share) if "training" in stage else None,
    )
    assert max(shares) < 0.5


def test_a_mistyped_recipe_names_the_key(tmp_path):
    (tmp_path / "r.toml").write_text('extends = "sae-ss"\n[training]\nexampels = 5')
    with pytest.raises(InputError, match="did you mean 'examples'"):
        load_recipe(str(tmp_path / "r.toml"))


def test_own_signals_are_split_by_time_with_no_shared_sample():
    early, late = _split([np.zeros(256 * 200, np.complex64)], [np.arange(200) % 50 < 30], width=400)
    assert early.starts.max() + 256 + 400 <= late.starts.min()


@needs_recordings
def test_a_model_trained_on_half_a_recording_finds_the_other_halfs_bursts(tmp_path):
    import json

    path = RECORDINGS / "V16-beacon-NB-IoT-uplink.sigmf-meta"
    specsense("train", path, "--until", 0.5, "--examples", 100_000, "-o", tmp_path / "my.onnx")
    labels = next(e for e in json.loads((RECORDINGS / "manifest.json").read_text()) if "NB-IoT" in e["name"])
    with open_recording(path) as stream:
        decisions, _ = run(
            stream.read(), rate=640e3, detectors=[str(tmp_path / "my.onnx")], pfa=0.01, interval="1ms", events=False
        )
    busy, idle = (
        [d for a, b in labels[kind] for d in decisions[max(400, -(-a // 640)) : b // 640]] for kind in ("busy", "idle")
    )
    assert busy_share(busy) > 0.99
    assert_rate([d.state != "idle" for d in idle], 0, 0.02)


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@pytest.mark.parametrize("name", shipped("experiments"))
def test_each_experiment_runs_at_its_quick_size_and_beats_no_bound(name, cache, tmp_path, monkeypatch):
    monkeypatch.setenv("SPECSENSE_RECORDINGS", str(RECORDINGS))
    experiment = load_experiment(name)
    if name == "signature-real" and not RECORDINGS.exists():
        pytest.skip("needs SPECSENSE_RECORDINGS")
    rows = engine.run(experiment, cache, quick=True)
    results.save(experiment, rows, tmp_path)
    assert len(list(csv.DictReader((tmp_path / f"{name}.csv").open()))) == len(rows) > 0
    assert all(row.low <= row.value <= row.high for row in rows)
    assert engine.beats_bound(experiment, rows) == []


def test_a_leak_would_be_noticed():
    row = Row(panel="", curve="", x=-20, value=0.33, low=0.32, high=0.34, trials=10_000, bound=0.479)
    assert engine.beats_bound(load_experiment("ofdm-fig8"), [row]) == [row]


def test_evaluate_on_a_scene_gives_roc_and_miss_rates(tmp_path):
    flags = "--detectors", "ed,cp", "--pfa", 0.01, "--noise-db", -30, "-o", tmp_path
    specsense("evaluate", "sim:ofdm,snr_db=-5", *flags)
    for name in ("miss-vs-snr", "miss-vs-time"):
        rows = [row for row in csv.DictReader((tmp_path / f"{name}.csv").open()) if row["curve"] == "ed"]
        assert float(rows[0]["value"]) > float(rows[-1]["value"]) == 0
        assert max(float(row["requested_pfa_gave"]) for row in rows) < 0.025
    assert (tmp_path / "roc.png").stat().st_size > 5000
