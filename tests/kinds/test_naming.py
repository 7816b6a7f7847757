import numpy as np
import pytest
from gnuradio import analog, blocks, digital, gr
from hypothesis import given
from hypothesis import strategies as st
from support import noise, run, scene

from specsense_blocks import InputError, Sensor
from specsense_blocks.detectors.network import MODELS
from specsense_blocks.kinds import statistics
from specsense_blocks.kinds.baseband import Band, cut_out
from specsense_blocks.kinds.features import ABSOLUTE, examine
from specsense_blocks.simulation.propagation import oscillator

FAULTS = {"dc_i": 1, "ripple_db": 1.5, "edge_loss_db": 8, "iq_gain_db": 0.3, "linewidth": 5, "quantum": 1}


def heard(*emitters, duration=0.6, **options):
    usual = {"snr_db": 22, "snr_bandwidth": "20k", "offset": "170k", "start": 0.25, "on": 0.15}
    made = scene(duration=duration, faults=FAULTS, emitters=[usual | emitter for emitter in emitters])
    return run(made.samples(), **options)[1]


@pytest.mark.parametrize(
    ("signal", "kind", "measured"),
    [
        ("tone", "carrier", {}),
        ("am", "am", {}),
        ({"kind": "fm", "voice": True, "audio": "3k"}, "fm", {}),
        ({"kind": "ook", "symbol_rate": "5k"}, "ook", {"symbol_rate_hz": 5e3}),
        ({"kind": "pwm", "symbol_rate": "3k"}, "ook", {"symbol_rate_hz": 3e3}),
        ({"kind": "fsk", "symbol_rate": 9600, "bt": 0.5}, "fsk", {"symbol_rate_hz": 9600, "fsk_shift_hz": 9600}),
        ({"kind": "fsk", "symbol_rate": 9600, "index": 6}, "fsk", {"symbol_rate_hz": 9600, "fsk_shift_hz": 57600}),
        (
            {"kind": "fsk", "symbol_rate": 9600, "index": 0.81, "tones": 4, "roll_off": 0.2},
            "fsk",
            {"symbol_rate_hz": 9600, "fsk_shift_hz": 7776},
        ),
        ({"kind": "qpsk", "symbol_rate": "25k", "modulation": "8psk"}, "psk", {"symbol_rate_hz": 25e3}),
        ({"kind": "ofdm", "carriers": 52, "cp_len": 16, "rate": "100k"}, "ofdm", {}),
        (
            {"kind": "chirp", "width": "50k", "sweep": "4ms", "shape": "down"},
            "chirp",
            {"chirp_slope_hz_per_s": -12.5e6},
        ),
        ({"kind": "chirp", "width": "125k", "shape": "lora"}, "chirp", {"chirp_slope_hz_per_s": 122e6}),
        (
            {"kind": "radar", "pulse": "50us", "period": "700us"},
            "pulse",
            {"pulse_period_s": 7e-4, "pulse_width_s": 5e-5},
        ),
        ({"kind": "noise", "width": "150k"}, "noise", {}),
    ],
)
def test_each_kind_is_named_and_measured(signal, kind, measured):
    (event,) = heard({"signal": signal})
    assert event.kind == kind and event.confidence >= 0.9
    assert {field: getattr(event, field) for field in measured} == pytest.approx(measured, rel=0.1)


@pytest.mark.parametrize(
    ("modulator", "kind"),
    [
        (lambda: [digital.gmsk_mod(16, 0.3)], "fsk"),
        (lambda: [blocks.unpack_k_bits_bb(8), analog.cpfsk_bc(3, 1, 16)], "fsk"),
        (lambda: [digital.generic_mod(digital.constellation_qpsk().base(), samples_per_symbol=16)], "psk"),
    ],
)
def test_gnu_radios_modulators_are_named(modulator, kind):
    graph, sink = gr.top_block(), blocks.vector_sink_c()
    graph.connect(blocks.vector_source_b(np.random.default_rng(0).integers(256, size=300).tolist()), *modulator(), sink)
    graph.run()
    samples, burst = noise(400_000), np.array(sink.data(), np.complex64)
    samples[200_000 : 200_000 + len(burst)] += 3 * burst * oscillator(0.2, 0, len(burst))
    (event,) = run(samples)[1]
    assert (event.kind, event.symbol_rate_hz) == (kind, pytest.approx(62_500, rel=0.01))


def test_what_cannot_be_told_is_not_named():
    (faint,) = heard({"signal": {"kind": "qpsk", "symbol_rate": "25k"}, "snr_db": -2})
    (mixed,) = heard({"signal": {"kind": "qpsk", "symbol_rate": "15k"}}, {"signal": "fsk", "offset": "172k"})
    assert (faint.kind, faint.confidence, faint.symbol_rate_hz, mixed.kind) == (None,) * 4


def test_a_test_tone_is_not_fsk_and_a_full_band_jammer_is_not_ofdm():
    samples = noise(10**6)
    samples[300_000:400_000] += np.exp(3j * np.sin(2e-3 * np.pi * np.arange(100_000))) * oscillator(0.1, 0, 100_000)
    samples[600_000:800_000] *= 4
    tone, jammer = run(samples)[1]
    assert tone.kind in ("fm", None) and jammer.kind in ("noise", None)


def test_a_signal_that_starts_with_a_bare_carrier_is_named_by_what_follows():
    (event,) = heard({"signal": "tone", "on": 0.5}, {"signal": "am", "start": 0.75, "on": 0.8}, duration=1.8)
    assert event.kind == "am"


def test_a_lone_brief_carrier_is_a_pulse():
    (event,) = heard({"signal": "tone", "on": "0.6ms", "snr_db": 30})
    assert (event.kind, event.pulse_width_s) == ("pulse", pytest.approx(6e-4, rel=0.25))


def test_known_noise_changes_no_name_and_naming_can_be_switched_off():
    samples = scene(duration=0.5, emitters=[{"signal": "fsk", "start": 0.2, "on": 0.1, "offset": "9k"}]).samples()
    assert [run(samples, **options)[1][0].kind for options in ({"noise_db": -30}, {"kinds": "none"})] == ["fsk", None]


def test_a_flood_is_named_by_sample_and_a_newcomer_still_is():
    busy = [
        {"signal": {"kind": "fsk", "symbol_rate": "400k"}, "offset": n * 2e6 - 7e6, "start": 0.01 + n * 1e-4, "on": "1ms", "off": "1ms"}
        for n in range(5)
    ]  # fmt: skip
    new = {"signal": {"kind": "qpsk", "symbol_rate": "400k"}, "offset": "6M", "start": 0.45, "on": "2ms"}
    events = run(scene(rate="20M", duration=0.5, emitters=[*busy, new]).samples(), rate=20e6)[1]
    kinds = [event.kind for event in events]
    assert len(events) > 1100 and 100 < kinds.count("fsk") < 900 and set(kinds) == {"fsk", "psk", None}


def test_models_of_the_wrong_sort_are_refused():
    with pytest.raises(InputError, match="does not name signals"):
        Sensor(rate=1e6, kinds=str(MODELS / "mlp.onnx"))
    with pytest.raises(InputError, match="no model card"):
        Sensor(rate=1e6, detectors=str(MODELS / "naming" / "kinds.onnx"))


@pytest.mark.parametrize("width", [0.003, 0.05, 0.4, 1])
def test_a_cut_keeps_its_band_and_scales_the_noise_to_one(width):
    count = round(2000 / width)
    inside, outside = (oscillator(0.3 + share * width, 0, count) for share in (0.2, 3 * (width < 0.1) + 0.2))
    cut = cut_out([inside[:99], inside[99:]], Band(0.3, width), 1, 1e6)
    peak_hz = np.fft.fftfreq(len(cut.samples), 1 / cut.rate_hz)[np.abs(np.fft.fft(cut.samples)).argmax()]
    assert peak_hz == pytest.approx(0.2e6 * width, rel=0.02) and cut.power + cut.rate_hz / 2e6 == pytest.approx(
        1, rel=0.05
    )
    assert np.mean(np.abs(cut_out([3 * noise(count)], Band(0.3, width), 9, 1).samples) ** 2) == pytest.approx(
        1, rel=0.1
    )
    if width < 0.1:
        assert np.median(np.abs(cut_out([outside], Band(0.3, width), 1 / width, 1).samples)) < 2e-3


@given(st.integers(1, 3000), st.floats(0.002, 1), st.sampled_from([0, 1e-6, 1, 1e8]))
def test_features_are_finite_for_any_samples(count, width, amplitude):
    assert np.isfinite(examine(cut_out([amplitude * noise(count)], Band(-0.49, width), 1, 1e6)).features).all()


def test_features_do_not_depend_on_level_phase_or_rate():
    samples = scene(duration=0.02, emitters=[{"signal": "fsk", "snr_db": 10}]).samples()
    one, other = (
        examine(cut_out([np.complex64(gain) * samples], Band(0, 0.03), 1e-3 * abs(gain) ** 2, rate)).features
        for gain, rate in ((1, 1e6), (8j, 3e6))
    )
    assert np.allclose(one[:-ABSOLUTE], other[:-ABSOLUTE], atol=1e-3)


def test_the_statistics_are_what_numpy_gives():
    values, weights = noise(500).real.copy(), np.abs(noise(500, seed=1))
    assert np.allclose(statistics.smoothed(values, 5), np.convolve(values, np.full(5, 0.2), "same"), atol=1e-5)
    centred, deviation = statistics.centred(values, weights)
    assert np.allclose(centred * deviation, values - np.average(values, weights=weights), atol=1e-5)
    assert np.average(centred**2, weights=weights) == pytest.approx(1, abs=1e-4)
    out = np.zeros(statistics.BINS + len(statistics.LAGS), np.float32)
    statistics.autocorrelation(values, statistics.histogram(values, weights, -1.0, 1.0, 1, out))
    shares = np.histogram(values.clip(-1, 1), statistics.BINS, (-1, 1), weights=weights)[0] / weights.sum()
    lagged = [values[lag:] @ values[:-lag] / (values @ values) for lag in statistics.LAGS]
    assert np.allclose(out, [*np.sqrt(shares), *lagged], atol=1e-4)
