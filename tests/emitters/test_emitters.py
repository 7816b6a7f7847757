"""Grouping and alerts, on events made by hand so that hours take no time, and then through the command."""

import msgspec
import numpy as np
import pytest
from support import read_lines, specsense

from specsense_blocks import Decision, Emitters, Event, Sensor
from specsense_blocks.emitters.grouping import MAX_EMITTERS
from specsense_blocks.emitters.monitor import Memory, Monitor
from specsense_blocks.emitters.periods import find_rhythm
from specsense_blocks.records import Alert
from specsense_blocks.runtime.ends import Output

RATE = 1e6
rng = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def seeded():
    global rng
    rng = np.random.default_rng(0)


def burst(start_s, centre_hz, length_s=0.05, power=-40, kind="ook", width_hz=5e3, **more):
    length_s, centre_hz = length_s * rng.uniform(0.98, 1.02), float(centre_hz) + rng.normal(0, 100)
    fields = {"id": int(rng.integers(1, 1 << 60)), "ongoing": False, "time": None, "flags": (), "ofdm": None}
    edges = {"freq_lower_hz": centre_hz - width_hz / 2, "freq_upper_hz": centre_hz + width_hz / 2}
    levels = {"p_value": 0.0, "snr_db": 20.0, "power_dbfs": power + rng.normal(0, 0.5)}
    kind = kind if rng.random() < 0.8 else None
    span = {"sample_start": round(start_s * RATE), "sample_count": round(length_s * RATE), "duration_s": length_s}
    return Event(**fields | edges | levels | span | {"kind": kind} | more)


def train(period_s, centre_hz, first_s=1.0, until_s=1800, missed=0.0, **keywords):
    starts = np.arange(first_s, until_s, period_s)
    return [burst(start, centre_hz, **keywords) for start in starts if rng.random() >= missed]


def in_order(events):
    return sorted(events, key=lambda event: event.sample_start + event.sample_count)


def group(events):
    emitters = Emitters()
    for event in in_order(events):
        emitters.add(event)
    return emitters.records()


def alerts(events, until_s=1800, noise_at=lambda _: -60.0, observed=lambda _: True):
    """Each as (kind, whether it begins, its time, its frequency)."""
    found, waiting = [], in_order(events)[::-1]

    class Collect(Output):
        def write(self, records):
            found.extend(record for record in records if type(record) is Alert)

    monitor = Monitor(Collect(), Sensor(rate=RATE).plan)
    for second in range(until_s):
        state = "idle" if observed(second) else "unknown"
        records = [
            Decision(1, second * 10**6, 10**6, None, "band", -5e5, 5e5, state, 1, 0, 0, noise_at(second), (), {})
        ]
        while waiting and waiting[-1].sample_start + waiting[-1].sample_count < (second + 1) * RATE:
            records += [waiting.pop()][: observed(second)]
        monitor.write(records)
    return [(a.kind, a.ongoing, round(a.time_s), round((a.freq_lower_hz + a.freq_upper_hz) / 2e4) * 1e4) for a in found]


@pytest.mark.parametrize("missed", [0, 0.3, 0.6])
@pytest.mark.parametrize("jitter", [0, 0.02])
def test_missed_bursts_do_not_double_a_period(missed, jitter):
    for _ in range(20):
        starts = np.cumsum(37 * (1 + jitter * rng.uniform(-1, 1, 100)))[rng.random(100) >= missed]
        assert find_rhythm(starts).period_s == pytest.approx(37, rel=0.01)


def test_repeats_and_strays_leave_the_period_and_random_times_have_none():
    messages = 60.0 * np.arange(12)
    assert find_rhythm(np.add.outer(messages, [0, 0.16, 0.32]).ravel()).period_s == pytest.approx(60)
    assert find_rhythm([*messages, 95, 407]).period_s == pytest.approx(60)
    assert sum(find_rhythm(np.cumsum(rng.exponential(size=20))) is not None for _ in range(300)) <= 1


def test_a_drifting_sensor_is_one_emitter():
    (one,) = group(burst(60.0 * n, 1500.0 * n, width_hz=3e3) for n in range(60) if n % 7 != 5)
    assert one.period_s == pytest.approx(60) and one.freq_lower_hz > 80e3 and one.events == 52


@pytest.mark.parametrize("regular", [True, False])
def test_a_hopper_is_one_emitter_and_a_sensor_among_its_channels_is_another(regular):
    starts = np.cumsum(np.full(2000, 0.4) if regular else 0.06 + rng.exponential(0.4, 2000))
    hopper = [burst(start, 20e3 * rng.integers(25)) for start in starts]
    fixed, hopping = sorted(
        group(hopper + train(9, 100e3, until_s=800, length_s=0.2, kind="fsk")), key=lambda e: e.events
    )
    assert (fixed.period_s, fixed.hopping, hopping.hopping) == (pytest.approx(9), False, True)
    assert hopping.events > 1980 and hopping.period_s == (pytest.approx(0.4, rel=0.002) if regular else None)
    assert (hopping.freq_lower_hz, hopping.freq_upper_hz) == pytest.approx((0, 480e3), abs=4e3)


def test_like_sensors_that_start_in_step_are_not_a_hopper_for_long():
    periods = rng.uniform(11, 40, 20)
    found = group(event for n, period in enumerate(periods) for event in train(period, 20e3 * n, 1 + 0.5 * n))
    assert [emitter.period_s for emitter in found] == pytest.approx(periods, rel=0.01)


@pytest.mark.parametrize("other", [{"length_s": 0.09}, {"power": -55}, {"kind": "fsk"}])
def test_two_sensors_on_one_channel_are_told_apart(other):
    found = group(train(31, 0, missed=0.1) + train(48, 0, 7, **other))
    assert sorted(emitter.period_s for emitter in found) == pytest.approx([31, 48], rel=0.01)


def test_a_voice_channel_is_one_emitter_with_its_duty():
    starts, lengths = np.cumsum(rng.uniform(10, 50, 100)), rng.uniform(0.5, 9, 100)
    (one,) = group(
        burst(at, 0, length, rng.uniform(-60, -30), "fm") for at, length in zip(starts, lengths, strict=True)
    )
    assert (one.kind, one.events, one.period_s) == ("fm", 100, None)
    assert one.duty == pytest.approx(lengths.sum() / np.ptp(starts), rel=0.05)


def test_the_table_is_bounded_and_keeps_what_recurs():
    junk = [burst(0.01 * n, 1e6 + 3e4 * n, 10 ** rng.uniform(-4, -2), rng.uniform(-90, 0)) for n in range(5000)]
    found = group(junk + train(1, 0, 0, 50))
    assert len(found) <= MAX_EMITTERS and found[0].events == 50


def test_a_band_that_does_not_change_raises_no_alert():
    events = [e for n in range(10) for e in train(rng.uniform(2, 90), 3e4 * n, until_s=7200, missed=0.3)]
    fob = [burst(at + 0.1 * n, -1e5) for at in (100, 350, 5000) for n in range(30)]
    false = [burst(rng.uniform(0, 7200), rng.uniform(-5e5, 5e5), p_value=1e-12, kind=None) for _ in range(5)]
    assert alerts(events + fob + false, 7200) == []


def test_a_newcomer_is_announced_once_and_so_is_its_end():
    assert alerts(train(5, 0) + train(5, 1e5, 700.2, 800)) == [("new", True, 701, 1e5), ("new", False, 856, 1e5)]


def test_a_newcomer_on_a_known_channel_and_a_new_hopper_are_one_alert_each():
    hopper = [burst(1000 + 0.2 * n, 2e5 + 2e4 * rng.integers(10), kind="psk") for n in range(500)]
    found = alerts(train(5, 0) + train(7, 0, 703.3, length_s=0.3, kind="fsk") + hopper)
    assert [(kind, at) for kind, begins, at, _ in found if begins] == [("new", 704), ("new", 1001)]


def test_two_newcomers_that_look_alike_are_both_announced():
    found = alerts([burst(700, 0), burst(701, 1e5), burst(730, 2e5)])
    assert [(at, hz) for _, begins, at, hz in found if begins] == [(701, 0), (705, 1e5), (731, 2e5)]


def test_a_periodic_emitter_is_missed_but_not_while_the_radio_is_away():
    gone, back = alerts(train(10, 0, until_s=900) + train(10, 0, 1201))
    assert (gone[:2], back[:3]) == (("missing", True), ("missing", False, 1202)) and 925 < gone[2] < 945
    assert alerts(train(10, 0), observed=lambda second: not 900 < second < 1200) == []


def test_a_floor_that_creeps_up_is_jamming_but_a_drift_is_not():
    found = alerts([], noise_at=lambda second: -60 + 0.05 * min(max(second - 900, 0), 200) * (second < 1500))
    assert [(kind, begins) for kind, begins, *_ in found] == [("jammed", True), ("jammed", False)]
    assert alerts([], 20_000, noise_at=lambda second: -60 + 4 * np.sin(second / 14_000)) == []


@pytest.mark.parametrize("seed", range(5))
def test_any_jumble_of_events_is_survived_and_can_be_stored(seed):
    global rng
    rng, memory, seen = np.random.default_rng(seed), None, []

    class Collect(Output):
        write = seen.extend

    for _ in range(4):
        monitor, going = Monitor(Collect(), Sensor(rate=RATE).plan, 1, memory=memory), []
        for step in range(1500):
            shape = float(rng.choice([0.01, 0.05, 2])), float(rng.choice([-40, -60])), str(rng.choice(["ook", "fsk"]))
            event = burst(0.1 * step + float(rng.choice([0, 0, rng.random()])), 4e3 * float(rng.integers(12)), *shape)
            if going and rng.random() < 0.3:
                event.id = going.pop(rng.integers(len(going)))
            event.ongoing, event.flags = bool(rng.random() < 0.3), ("ghost",) * bool(rng.random() < 0.1)
            going += [event.id] * event.ongoing
            monitor.write([Decision(1, step * 10**5, 10**5, None, "band", 0, 1, "idle", 1, 0, 0, -60, (), {}), event])
        memory = msgspec.json.decode(msgspec.json.encode(monitor.finish()), type=Memory)
    begun, ended = ([a.id for a in seen if type(a) is Alert and a.ongoing == ongoing] for ongoing in (True, False))
    assert len(set(begun)) == len(begun) > 0 and sorted([*ended, *(a.id for a in memory.open_alerts)]) == sorted(begun)
    latest = {record.id: record for record in seen if record.topic == "emitter"}
    assert {number for number, emitter in latest.items() if not emitter.gone} == {each.id for each in memory.profiles}


BAND = """
rate = "250k"
freq = "433.92M"
duration = "60s"
emitters = [
    { signal = "fsk", offset = "-80k", snr_db = 5, start = 0.7, on = "40ms", off = "460ms", missed = 0.2, drift = "15k" },
    { signal = "pwm", offset = "-30k", snr_db = 5, start = 1, on = "100ms", off = "900ms", stop = "25s" },
    { signal = { kind = "fsk", symbol_rate = "3k" }, offset = "10k", hops = 5, hop = "10k", start = 0.9, on = "30ms", off = "270ms" },
    { signal = "tone", offset = "75k", snr_db = 3, start = 0.6, on = "1ms", off = "199ms" },
    { signal = { kind = "qpsk", symbol_rate = "8k" }, offset = "100k", start = "20s", on = "3s" },
    { signal = "noise", snr_db = 10, start = "45s", on = "5s" },
]
"""


def test_the_command_lists_emitters_and_raises_alerts(tmp_path):
    (tmp_path / "band.toml").write_text(BAND.replace('"60s"', '"44s"'))
    shown = specsense(
        "sense", "sim:band.toml", "--learn", "10s", "--emitters", "e", "--alerts", "a", cwd=tmp_path
    ).stdout
    emitters = read_lines(tmp_path / "e")
    assert [e["period_s"] or 0 for e in emitters] == pytest.approx([0.5, 1, 0.3, 0.2, 0], rel=0.02)
    assert [emitters[n]["kind"] for n in (0, 1, 2, 4)] == ["fsk", "ook", "fsk", "psk"]
    assert [(a["kind"], a["emitter"]["kind"]) for a in read_lines(tmp_path / "a")] == [
        ("new", "psk"),
        ("missing", "ook"),
    ]
    assert len(shown.splitlines()) < 20 and "hops over" in shown and shown.count("ALERT") == 2


def test_ignored_ranges_raise_nothing_and_a_jammer_does(tmp_path):
    (tmp_path / "band.toml").write_text(BAND)
    ignore = "--ignore", "434.01M:434.03M", "--ignore", "433.82M:434M"
    specsense("sense", "sim:band.toml", "--learn", "10s", *ignore, "--alerts", "a", "--events", "e", cwd=tmp_path)
    assert [(a["kind"], a["ongoing"]) for a in read_lines(tmp_path / "a")] == [("jammed", True), ("jammed", False)]
    assert all("ignored" in event["flags"] for event in read_lines(tmp_path / "e") if event["kind"] in ("psk", "ook"))
