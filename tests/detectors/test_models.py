import gc
import json

import numpy as np
import onnx
import pytest
from support import noise, run, scene

from specsense_blocks import InputError, Sensor, SensorConfig
from specsense_blocks.detectors import cuda, network, registry
from specsense_blocks.detectors.card import METADATA_KEY, describe_card, load_model
from specsense_blocks.detectors.network import CPU, CUDA, MODELS, choose_device, cuda_failure
from specsense_blocks.detectors.registry import Setting, build_detector, shipped_models
from specsense_blocks.profiles import find_profile
from specsense_blocks.runtime.replay import sensor_for
from specsense_blocks.stream import SourceInfo


def altered(tmp_path, change):
    model = onnx.load(MODELS / "mlp.onnx")
    card = json.loads(model.metadata_props[0].value)
    change(card)
    onnx.helper.set_model_props(model, {METADATA_KEY: json.dumps(card)} if card else {})
    onnx.save(model, tmp_path / "changed.onnx")
    return str(tmp_path / "changed.onnx")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda card: card.clear(), "no model card"),
        (lambda card: card["contract"].update(window=100), "does not match its card"),
        (lambda card: card.update(format=2), "upgrade"),
        (lambda card: card["null"]["scores"].reverse(), "broken model card"),
        (lambda card: card["contract"].update(rate_hz=20e6), "listens at 20 MS/s"),
    ],
)
def test_a_model_that_does_not_fit_is_refused(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        Sensor(rate=1e6, detectors=[altered(tmp_path, change)])


def test_a_model_for_another_numerology_is_refused():
    with pytest.raises(InputError, match="trained for OFDM 64,8"):
        Sensor(rate=1e6, detectors="sae-tf-ofdm64", ofdm="128,32")


@pytest.mark.parametrize("name", shipped_models())
def test_each_shipped_model_has_its_card_beside_it(name):
    card = load_model(MODELS / f"{name}.onnx")[1]
    assert (MODELS / f"{name}.card.md").read_text() == describe_card(card)
    assert card.recipe["seed"] == card.seed


@pytest.mark.parametrize("snr_db", [0, 20, 60])
@pytest.mark.parametrize(
    ("detector", "profile", "signal", "rate"),
    [
        ("sae-tf", "ofdm64", "ofdm", 1e6),
        ("mlp", "qpsk", "qpsk", 1e6),
        ("sae-tf", "wifi", "wifi", 20e6),
        ("signature", "wifi", "wifi", 25e6),
        ("signature", "lte", "lte", 2.048e6),
        ("signature", "dvbt-8k", "dvbt", 10e6),
        ("signature", "dvbt-2k", {"kind": "dvbt", "fft_len": 2048, "guard": 32}, 10e6),
        ("signature", "dab", "dab", 2.4e6),
    ],
)
def test_networks_hear_their_signal_at_any_strength_and_rate(detector, profile, signal, rate, snr_db):
    samples = scene(rate=rate, duration=2e5 / rate, emitters=[{"signal": signal, "snr_db": snr_db}]).samples()
    decisions, _ = run(
        samples, rate=rate, interval=2e4 / rate, noise_db=-30, detectors=detector, profile=profile, events=False
    )
    assert [d.state for d in decisions] == ["busy"] * 10


@pytest.mark.skipif(not cuda_failure(), reason="this computer has CUDA")
def test_without_a_gpu_cuda_is_an_error_and_auto_is_quiet(capfd):
    with pytest.raises(InputError, match="--device auto"):
        Sensor(rate=1e6, detectors="mlp", device="cuda")
    assert Sensor(rate=1e6, detectors="mlp").provider == CPU
    assert capfd.readouterr() == ("", "")


@pytest.mark.skipif(bool(cuda_failure()), reason="needs an NVIDIA GPU")
@pytest.mark.parametrize("name", ["sae-tf", "mlp"])
def test_cuda_scores_match_the_cpu_from_a_worker_thread(name):
    from concurrent.futures import ThreadPoolExecutor

    on_cpu, on_gpu = (
        build_detector(name, Setting(1440, 1, find_profile("ofdm64"), device)) for device in ("cpu", "cuda")
    )
    batch = noise(5000, 2000)  # several batches, of which the last is short
    assert on_gpu.provider == CUDA
    with ThreadPoolExecutor(1) as worker:
        np.testing.assert_allclose(
            worker.submit(on_gpu.detect, batch).result().log_p, on_cpu.detect(batch).log_p, atol=1e-3
        )


@pytest.mark.parametrize(
    ("about", "options", "device"),
    [
        ({"sample_count": 10**10}, {}, "cuda"),
        ({}, {}, "cuda"),
        ({"sample_count": 10**6}, {}, "cpu"),
        ({"rate_hz": 1e6, "live": True}, {}, "cpu"),
        ({}, {"detectors": "signature", "profile": "wifi"}, "cpu"),
        ({"sample_count": 10**6}, {"device": "cuda"}, "cuda"),
    ],
)
def test_auto_takes_the_gpu_only_for_large_batches_of_a_long_source(monkeypatch, about, options, device):
    chosen = []
    monkeypatch.setattr("specsense_blocks.detectors.network.cuda_failure", lambda: None)
    monkeypatch.setattr(registry, "choose_device", lambda *facts: chosen.append(choose_device(*facts)) or "cpu")
    sensor_for(SourceInfo("a", **{"rate_hz": 20e6} | about), SensorConfig.of(**{"detectors": "mlp"} | options))
    assert chosen == [device]


class StandInDriver:
    """NVIDIA's, as far as pinned memory needs it. Its memory is ordinary."""

    def __init__(self, status=0):
        self.blocks, self.cuDevicePrimaryCtxRetain, self.cuCtxSetCurrent = {}, lambda *_: 0, lambda _: status

    def cuMemHostAlloc(self, address, size, flags):
        block = np.empty(size.value, np.uint8)
        self.blocks[block.ctypes.data], address._obj.value = block, block.ctypes.data
        return 0

    def cuMemFreeHost(self, address):
        del self.blocks[address.value]


@pytest.mark.parametrize("status", [0, 2])
def test_pinned_batches_come_back_in_order_and_a_failure_is_found_at_start_up(monkeypatch, status):
    """The session is the CPU's, so this checks the batching and not CUDA."""
    driver, real_session = StandInDriver(status), network._session

    def session(model, providers):
        made = real_session(model, [CPU])
        made.get_providers = lambda: [CUDA if len(providers) > 1 else CPU]
        return made

    monkeypatch.setattr(cuda, "driver", lambda: driver)
    monkeypatch.setattr(network, "_session", session)
    monkeypatch.setattr(network, "cuda_failure", network.cuda_failure.__wrapped__)
    assert choose_device("auto", 10**6) == ("cpu" if status else "cuda")
    if not status:
        on_cpu, pinned = (network.Network((MODELS / "mlp.onnx").read_bytes(), device) for device in ("cpu", "cuda"))
        features = np.random.default_rng(0).standard_normal((30_001, on_cpu._input.shape[1]), np.float32)
        np.testing.assert_allclose(pinned(features), on_cpu(features), atol=1e-4)
        assert 0 < len(driver.blocks) <= 8
        del pinned
        gc.collect()
    assert not driver.blocks
