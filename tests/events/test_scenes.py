"""Small scenes from users' reports, each with its right answer.

Frequencies, levels and times vary with the seed. Noise has unit power, and `level` gives a signal its SNR in its own width.
"""

import numpy as np
import pytest
from scipy import signal

from specsense_blocks import sense

RATE = 250e3
rng = np.random.default_rng(0)


@pytest.fixture(autouse=True, params=range(3))
def seeded(request):
    global rng
    rng = np.random.default_rng([request.param, *request.function.__name__.removeprefix("test_").encode()])


def noise(seconds, rate=RATE):
    return (rng.standard_normal(2 * round(seconds * rate), "f") * np.float32(0.5**0.5)).view("F")


def band(seconds, width_hz, rate=RATE):
    spectrum = np.fft.fft(noise(seconds, rate))
    samples = np.fft.ifft(spectrum * (abs(np.fft.fftfreq(len(spectrum), 1 / rate)) <= width_hz / 2))
    return samples / samples.std()


def tone(seconds, hz, rate=RATE):
    return np.exp(2j * np.pi * (hz / rate * np.arange(round(seconds * rate)) + rng.random()))


def voice(seconds, hz):
    audio = band(seconds, 5000).real
    return tone(seconds, hz) * np.exp(2j * np.pi * np.cumsum(np.clip(audio / audio.std() / 2.5, -1, 1)) * 2500 / RATE)


def gate(seconds, *spans, rate=RATE):
    on = np.zeros(round(seconds * rate))
    for start, end in spans:
        on[round(start * rate) : round(end * rate)] = 1
    return signal.oaconvolve(on, np.hanning(201) / 100, "same")


def level(snr_db, width_hz, rate=RATE):
    return 10 ** ((snr_db + rng.uniform(-1, 1)) / 20) * (width_hz / rate) ** 0.5


def somewhere():
    return rng.choice([-1, 1]) * rng.uniform(25e3, 70e3)


class Heard:
    def __init__(self, samples, rate=RATE, scale=1e-3, **options):
        records = list(sense((samples * scale).astype("F"), rate=rate, **options))
        self.rate, self.decisions = rate, [r for r in records if r.topic == "decision"]
        self.signals = [r for r in records if r.topic == "event" and not r.ongoing and r.listed]

    def share(self, state, *spans):
        inside = [
            d
            for d in self.decisions
            if any(a * self.rate <= d.sample_start <= b * self.rate - d.sample_count for a, b in spans)
        ]
        return round(float(np.mean([d.state == state for d in inside])), 3) if inside else 0.0

    def has(self, hz, start, end, widest_hz=np.inf):
        """Whether one listed signal holds this frequency, and matches this time by over a half."""
        for e in self.signals:
            a, b = e.sample_start / self.rate, (e.sample_start + e.sample_count) / self.rate
            fits = (
                e.freq_lower_hz - 1e3 <= hz <= e.freq_upper_hz + 1e3 and e.freq_upper_hz - e.freq_lower_hz <= widest_hz
            )
            if fits and min(b, end) - max(a, start) > (max(b, end) - min(a, start)) / 2:
                return True
        return False


def test_weak_beside_strong():
    """A 15 dB call in the channel next to a 50 dB one: both are listed."""
    hz = somewhere()
    heard = Heard(
        noise(3)
        + voice(3, hz) * gate(3, (1, 2.5)) * level(50, 8e3)
        + voice(3, hz + 12.5e3) * gate(3, (1.3, 2)) * level(15, 8e3)
    )
    assert heard.has(hz, 1, 2.5, 12e3)
    assert heard.has(hz + 12.5e3, 1.3, 2, 12e3)
    assert len(heard.signals) == 2


def test_real_signal_at_the_mirror():
    """An unrelated call where a strong one's image would be: both are listed."""
    hz = somewhere()
    heard = Heard(
        noise(3)
        + voice(3, hz) * gate(3, (1, 2)) * level(35, 8e3)
        + voice(3, -hz) * gate(3, (1.2, 1.8)) * level(15, 8e3)
    )
    assert heard.has(hz, 1, 2)
    assert heard.has(-hz, 1.2, 1.8)
    assert len(heard.signals) == 2


def test_image_and_intermodulation():
    """Two strong calls through a receiver with IQ imbalance and cubic distortion: only they are listed."""
    hz = rng.uniform(15e3, 25e3)
    pair = (voice(3, hz) + voice(3, hz + 27e3)) * gate(3, (1, 2.5))
    heard = Heard(noise(3) + (pair - 0.01 * pair * abs(pair) ** 2 + 0.02 * pair.conj()) * level(55, 8e3))
    assert heard.has(hz, 1, 2.5)
    assert heard.has(hz + 27e3, 1, 2.5)
    assert len(heard.signals) == 2


def test_jammer_over_a_carrier():
    """The whole band rises 20 dB for 5 s, with a weak carrier on throughout: an event, and never idle."""
    heard = Heard(noise(10) * (1 + 9 * gate(10, (3, 8))) + tone(10, 90e3) * level(15, 1e3), channels="-50k:50k:50k")
    during, after = heard.share("busy", (3.1, 7.9)), heard.share("idle", (8.5, 10))
    assert during >= 0.99
    assert after >= 0.97
    assert heard.has(0, 3, 8)


def test_radar_pulses():
    """18 pulses of 1 us at 30 dB, one every 1,428 us, at 5 MS/s: a signal, not impulse noise."""
    samples, starts = noise(0.4, 5e6), 1_000_000 + rng.integers(500) + 7140 * np.arange(18)
    for start in starts:
        samples[start : start + 5] += 30 * tone(1e-6, 0.7e6, 5e6)
    heard = Heard(samples, 5e6)
    busy = sum(
        d.state == "busy"
        for d in heard.decisions
        for start in starts
        if 0 <= start + 2 - d.sample_start < d.sample_count
    )
    assert busy >= 16
    assert len(heard.signals) > 0


def test_filtered_impulses():
    """100 impulses of 15 to 40 dB at random times, through the receiver's filter: neither busy nor signals."""
    samples = noise(4, 1e6)
    samples[rng.integers(200_000, 4_000_000, 100)] += 10 ** (rng.uniform(15, 40, 100) / 20)
    heard = Heard(signal.oaconvolve(samples, signal.firwin(31, 0.8), "same") + 0.03 * noise(4, 1e6), 1e6)
    busy, idle = heard.share("busy", (0, 4)), heard.share("idle", (0, 4))
    assert busy <= 0.004
    assert idle >= 0.96
    assert len(heard.signals) <= 2


def test_tuned_onto_a_station():
    """AM at exactly the centre, on from the first sample: one signal, not a DC offset with two beside it."""
    audio = band(3, 5000).real
    heard = Heard(
        noise(3) + (1 + 0.3 * audio / audio.std()) * tone(3, rng.uniform(-3, 3)) * level(25, 6e3), channels="0:0:25k"
    )
    assert heard.has(0, 0, 3, 15e3)
    assert heard.share("busy", (0, 3)) >= 0.95
    assert len(heard.signals) == 1


def test_on_at_the_start():
    """A centred transmitter over 30% of the band is on, then off from 2 to 5 s, then on again."""
    heard = Heard(noise(7) + band(7, 75e3) * gate(7, (0, 2), (5, 7)) * level(30, 75e3))
    on, off = heard.share("busy", (0.1, 1.9), (5.1, 7)), heard.share("idle", (2.1, 4.9))
    assert on >= 0.95
    assert off >= 0.97
    assert len(heard.signals) == 2


def test_automatic_gain():
    """Keyed bursts that turn the receiver's gain down by 15 dB, which recovers over 20 ms. The first is on at the start."""
    spans, hz = [(start, start + 0.2) for start in np.arange(0, 3, 0.5)], somewhere()
    keying = np.repeat(rng.random(3000) < 0.5, 250) * gate(3, *spans)
    gain_db = -15 * np.minimum(1, signal.lfilter([1 / 500], [1, 1 / 5000 - 1], gate(3, *spans)))
    heard = Heard((noise(3) + keying * tone(3, hz) * level(20, RATE)) * 10 ** (gain_db / 20))
    found, idle = (
        sum(heard.has(hz, *span) for span in spans),
        heard.share("idle", *[(b + 0.01, b + 0.29) for _, b in spans]),
    )
    assert found == 6
    assert idle >= 0.97
    assert len(heard.signals) <= 7


def test_wandering_level():
    """The noise level jumps within 1 dB either way every 30 intervals, and narrow calls come and go."""
    spans, hz = [(start, start + 0.3) for start in np.arange(1, 12, 2)], somewhere()
    heard = Heard(
        (noise(12) + voice(12, hz) * gate(12, *spans) * level(6, 8e3))
        * np.repeat(10 ** (rng.uniform(-1, 1, 80) / 20), 37_500),
        pfa=0.01,
    )
    idle, found = (
        heard.share("idle", *[(b + 0.02, b + 1.6) for _, b in spans]),
        sum(heard.has(hz, *span, 30e3) for span in spans),
    )
    assert idle >= 0.97
    assert found == 6
    assert len(heard.signals) <= 7


def test_comb_of_lines():
    """40 evenly spaced lines from a power supply, and one call: the lines are one entry or spurs."""
    hz, spacing = somewhere(), rng.uniform(5e3, 6e3)
    comb = sum(tone(3, 1300 + n * spacing) for n in range(-20, 20)) * level(12, 1e3)
    heard = Heard(noise(3) + comb + voice(3, hz) * gate(3, (1, 1.5)) * level(15, 8e3))
    assert heard.has(hz, 1, 1.5)
    assert len(heard.signals) <= 2


def test_stuck_buffer():
    """A driver repeats one buffer of noise for 2 s: unknown, and no signals."""
    heard = Heard(np.concatenate([noise(1, 1e6), np.tile(noise(0.008192, 1e6), 240), noise(1, 1e6)]), 1e6)
    judged = sum(d.state != "unknown" for d in heard.decisions if 1.1e6 < d.sample_start < 2.9e6)
    assert not judged
    assert not heard.signals


def test_noise_under_one_bit():
    """8-bit samples whose noise is 0.2 of a step: idle or unknown, and no signals."""
    heard = Heard(np.round(noise(2, 1e6).view("f") * 0.28).view("F"), 1e6, 1 / 128)
    assert heard.share("busy", (0, 2)) <= 0.01
    assert not heard.signals


def test_a_ghost_names_its_parent():
    hz = rng.uniform(15e3, 25e3)
    call = voice(3, hz) * gate(3, (1, 2))
    events = sense((noise(3) + (call + 0.03 * call**3) * level(55, 8e3)).astype("F"), rate=RATE)
    events = [r for r in events if r.topic == "event" and not r.ongoing]
    (parent,) = [e for e in events if e.listed]
    assert [e.parent for e in events if "ghost" in e.flags and e.freq_lower_hz < 3 * hz < e.freq_upper_hz] == [
        parent.id
    ]


def test_equal_neighbours_that_are_always_on_stay_two():
    hz = somewhere()
    heard = Heard(noise(3) + (voice(3, hz) + voice(3, hz + 12.5e3)) * level(25, 8e3))
    assert heard.has(hz, 0, 3, 12e3) and heard.has(hz + 12.5e3, 0, 3, 12e3) and len(heard.signals) == 2


def test_a_fading_call_with_a_dropout_is_one_event():
    hz, fading_db = somewhere(), -12 + 12 * tone(4, 1.1).real
    heard = Heard(noise(4) + voice(4, hz) * gate(4, (1, 2), (2.005, 3.5)) * level(35, 8e3) * 10 ** (fading_db / 20))
    assert heard.has(hz, 1, 3.5) and len(heard.signals) == 1


@pytest.mark.parametrize("seconds", [0.05, 0.4, 2])
def test_a_chirp_is_one_event(seconds):
    t = np.arange(round(4 * RATE)) / RATE - 1
    chirp = np.exp(2j * np.pi * (-40e3 * t + 50e3 / seconds * t**2)) * gate(4, (1, 1 + seconds))
    heard = Heard(noise(4) + chirp * level(10, RATE))
    assert heard.has(-35e3, 1, 1 + seconds) and heard.has(55e3, 1, 1 + seconds) and len(heard.signals) == 1


@pytest.mark.parametrize("baud", [100, 1000, 10_000])
def test_both_tones_of_wide_fsk_are_one_event(baud):
    hz, bits = somewhere(), np.repeat(rng.choice([-1, 1], 3 * baud), round(RATE / baud))
    keyed = tone(3, hz) * np.exp(2j * np.pi * np.cumsum(bits) * 25e3 / RATE) * gate(3, (1, 1.8))
    heard = Heard(noise(3) + keyed * level(10, RATE))
    assert heard.has(hz - 25e3, 1, 1.8) and heard.has(hz + 25e3, 1, 1.8) and len(heard.signals) == 1


@pytest.mark.parametrize("samples", [100, 600])
def test_a_short_wide_pulse_keeps_its_width(samples):
    received, start = noise(1, 1e6), 500_000 + rng.integers(1000)
    received[start : start + samples] += 10 * band(0.01, 400e3, 1e6)[:samples]
    (pulse,) = Heard(received, 1e6).signals
    assert pulse.freq_upper_hz - pulse.freq_lower_hz == pytest.approx(400e3, rel=0.2)
    assert pulse.sample_start - 256 <= start and start + samples <= pulse.sample_start + pulse.sample_count + 256
    assert pulse.sample_count < samples + 800


def test_a_train_of_single_samples_is_a_signal_from_its_fourth_pulse():
    samples, starts = noise(0.5, 1e6), 300_000 + rng.integers(500) + 3001 * np.arange(20)
    samples[starts] += 40
    heard = Heard(samples, 1e6)
    assert [heard.decisions[start // 1000].state for start in starts[3:]] == ["busy"] * 17


@pytest.mark.parametrize("chips", [2, 8])
def test_repeated_words_are_not_ofdm(chips):
    word, hz = np.repeat(rng.random(32) < 0.5, 12 * chips), somewhere()
    bits = np.resize(word, round(2 * RATE))
    for keyed in (bits * tone(2, hz), tone(2, hz) * np.exp(2j * np.pi * np.cumsum(bits - 0.5) * 20e3 / RATE)):
        heard = Heard(noise(2) + keyed * gate(2, (0.3, 1.2)) * level(15, RATE))
        assert heard.signals and not any(event.ofdm for event in heard.signals)


def test_two_packets_that_follow_each_other_far_apart_stay_two():
    spans = {-80e3: (0.8, 0.85), 70e3: (0.85, 0.9)}
    packets = sum(band(2, 12e3) * tone(2, hz) * gate(2, span) for hz, span in spans.items())
    assert len(Heard(noise(2) + packets * 10 * level(15, 12e3)).signals) == 2


def test_the_empty_symbols_of_a_lightly_loaded_cell_do_not_split_it():
    rate, carriers = 4e6, abs(np.fft.fftfreq(1024)) < 0.25
    symbols = np.fft.ifft(carriers * np.exp(2j * np.pi * rng.random((900, 1024)))) * 32
    symbols[np.arange(900) % 4 > 0] = 0
    cell = np.hstack([symbols[:, -128:], symbols]).ravel()
    assert len(Heard(noise(len(cell) / rate, rate) + 6 * cell, rate).signals) == 1


def test_a_signal_beside_stronger_bursts_and_a_station_is_no_ghost():
    hz, starts = somewhere(), 1 + 0.7 * np.arange(7) + rng.uniform(0, 0.2, 7)
    keyed = gate(6, *((at, at + 0.027) for at in np.arange(0.7, 5.9, 0.245)))
    others = voice(6, 100e3) * level(28, 8e3) + voice(6, hz + 14e3) * keyed * level(24, 8e3)
    heard = Heard(noise(6) + others + voice(6, hz) * gate(6, *((at, at + 0.3) for at in starts)) * level(9, 8e3))
    assert all(heard.has(hz, at, at + 0.3) for at in starts)


def test_a_carrier_on_a_stations_mirror_leaves_no_image_behind():
    hz = somewhere()
    station, call = tone(5, hz) * level(25, 12.5e3), tone(5, -hz) * gate(5, (2, 3)) * level(0, 12.5e3)
    heard = Heard(noise(5) + station + call, channels=f"{-hz}:{-hz}:12.5k")
    assert heard.share("busy", (2.1, 2.9)) == 1 and heard.share("idle", (3.1, 5)) > 0.9
