"""The options that several commands share. Values stay text here; `settings.load` reads their units."""

from pathlib import Path
from typing import Annotated, Any

import typer


def _option(panel: str, metavar: str | None, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel=panel, show_default=False)


_SOURCE, _SENSING, _OUTPUT, _ALERTS = "Source", "Sensing", "Output", "Alerts"
_REPORT = "Report"
Text = str | None

Source = Annotated[
    str,
    typer.Argument(
        metavar="SOURCE", help="A recording, -, sim:SCENE, soapy:ARGS, uhd:ARGS, rtl_tcp://HOST:PORT or zmq:ENDPOINT."
    ),
]
Rate = Annotated[Text, _option(_SOURCE, "2.4M", "Sample rate, if the source does not say.")]
Freq = Annotated[Text, _option(_SOURCE, "433.92M", "Centre frequency, if the source does not say.")]
Format = Annotated[Text, _option(_SOURCE, "cu8", "Sample format: cu8, ci8, ci16, cf32 or any other SigMF type.")]
SkipBytes = Annotated[Text, _option(_SOURCE, "N", "Bytes of header before raw samples.")]
TrustFormat = Annotated[
    bool, _option(_SOURCE, None, "Read the samples even if they look like another format.", "--trust-format")
]
Gain = Annotated[Text, _option(_SOURCE, "DB", "A radio's gain, or each element's, as in LNA=24,VGA=20. [default: 30]")]
RecordedGain = Annotated[Text, _option(_SOURCE, "DB", "The gain that they were made with, for --calibration.")]
Antenna = Annotated[Text, _option(_SOURCE, "NAME", "A radio's antenna port.")]
Bandwidth = Annotated[Text, _option(_SOURCE, "5M", "A radio's filter. [default: one that suits the rate]")]
BiasTee = Annotated[bool | None, _option(_SOURCE, None, "Power a radio's antenna port.", "--bias-tee/--no-bias-tee")]
Ppm = Annotated[Text, _option(_SOURCE, "PPM", "How fast the receiver's crystal is, in parts per million.")]
Offset = Annotated[Text, _option(_SOURCE, "-125M", "For a converter: the frequency on the air less the tuned one.")]
Invert = Annotated[bool, _option(_SOURCE, None, "Mirror the spectrum about its centre.", "--invert")]
StartTime = Annotated[Text, _option(_SOURCE, "2026-02-21T15:19Z", "When a recording began.")]
Input = Annotated[Text, _option(_SOURCE, "0", "Which of a recording's several channels to read.")]
Settle = Annotated[
    Text, _option(_SOURCE, "100ms", "Time ignored after a retune, beyond the old samples. [default: 100ms]")
]
Timeout = Annotated[Text, _option(_SOURCE, "5s", "Silence after which a radio counts as gone.")]
Duration = Annotated[Text, _option(_SOURCE, "10s", "Stop after this much signal.")]
Realtime = Annotated[
    bool, _option(_SOURCE, None, "Play a recording or scene at its own rate, as a live source.", "--realtime")
]
Loop = Annotated[bool, _option(_SOURCE, None, "Repeat a recording or scene.", "--loop")]
Live = Annotated[
    bool, _option(_SOURCE, None, "Treat a pipe as a radio: decide promptly, and drop rather than wait.", "--live")
]

Pfa = Annotated[Text, _option(_SENSING, "1e-3", "False-alarm probability of each decision.")]
Interval = Annotated[Text, _option(_SENSING, "1ms", "Time that one decision covers. Longer hears weaker signals.")]
Detectors = Annotated[
    Text, _option(_SENSING, "ed,cp", "Any of ed, tf, cp, cm, sae-tf, mlp, signature, or a model's .onnx file.")
]
Profile = Annotated[
    Text, _option(_SENSING, "wifi", "A signal family: wifi, lte, dvbt-2k, dvbt-8k, dab, ofdm64 or qpsk.")
]
Ofdm = Annotated[Text, _option(_SENSING, "64,16", "FFT and prefix lengths, in place of a profile.")]
Channels = Annotated[
    Text,
    _option(_SENSING, "PLAN", "FIRST:LAST:SPACING, a CSV or TOML file, or wifi, pmr446, fm, airband, uhf-tv, ism."),
]
Noise = Annotated[Text, _option(_SENSING, "FILE", "A noise-only recording. Without a reference, the floor is tracked.")]
NoiseDb = Annotated[Text, _option(_SENSING, "-42", "A known white-noise power, in dBFS.")]
NoiseUncertainty = Annotated[Text, _option(_SENSING, "DB", "How far the noise may lie above the reference.")]
Hold = Annotated[
    Text, _option(_SENSING, "10s", "Take a rise of over 6 dB for the floor after this; by default, never.")
]
KeepImpulses = Annotated[
    bool, _option(_SENSING, None, "Do not blank lone impulses that fill the band.", "--keep-impulses")
]
FalseEvents = Annotated[Text, _option(_SENSING, "1", "False events allowed an hour.")]
Kinds = Annotated[Text, _option(_SENSING, "MODEL.onnx", "Name signals by your own kinds too; none names nothing.")]
Ignore = Annotated[
    list[str] | None, _option(_SENSING, "433.9M:434M", "List no signal in this range; it may be repeated.")
]
Calibration = Annotated[Text, _option(_SENSING, "FILE", "From `specsense calibrate`; levels are then in dBm too.")]
Device = Annotated[Text, _option(_SENSING, "auto|cpu|cuda", "Where networks run.")]

Decisions = Annotated[Text, _option(_OUTPUT, "FILE", "Decisions as JSON Lines; - is standard output.")]
Events = Annotated[Text, _option(_OUTPUT, "FILE", "Events as JSON Lines; - is standard output.")]
Emitters = Annotated[Text, _option(_OUTPUT, "FILE", "Emitters as JSON Lines; - is standard output.")]
Extract = Annotated[Text, _option(_OUTPUT, "DIR", "Each signal's own IQ, centred, filtered and decimated.")]
ExtractFormat = Annotated[Text, _option(_OUTPUT, "cu8", "sigmf, or raw for rtl_433: cu8, cs8, cs16 or cf32.")]
AllEvents = Annotated[bool, _option(_OUTPUT, None, "Also list and draw spurs and ghosts.", "--all-events")]
ProveLimit = Annotated[
    bool, _option(_OUTPUT, None, "Measure the detection limit, by planting bursts in copies.", "--prove-limit")
]
Annotate = Annotated[Text, _option(_OUTPUT, "OUT.sigmf-meta", "Events as SigMF annotations.")]
Plot = Annotated[Text, _option(_OUTPUT, "OUT.png", "A spectrogram with the events and occupancy.")]
Csv = Annotated[Text, _option(_OUTPUT, "FILE", "The spectrum, as rtl_power writes it.")]
Publish = Annotated[Text, _option(_OUTPUT, "ENDPOINT", "Publish on ZMQ, such as tcp://127.0.0.1:5555.")]
WaitSubscribers = Annotated[Text, _option(_OUTPUT, "N", "Hold the start until this many have subscribed.")]
Pmt = Annotated[Text, _option(_OUTPUT, "ENDPOINT", "Publish for GNU Radio's stock ZMQ blocks.")]
Name = Annotated[Text, _option(_OUTPUT, "NAME", "The sensor's name in messages. [default: the host's]")]
Force = Annotated[bool, _option(_OUTPUT, None, "Replace files that specsense did not write.", "--force")]
Quiet = Annotated[bool, _option(_OUTPUT, None, "Print only errors.", "--quiet", "-q")]

Learn = Annotated[Text, _option(_ALERTS, "10min", "Time in which whatever is heard counts as known. [default: 10min]")]
Alerts = Annotated[Text, _option(_ALERTS, "FILE", "Alerts as JSON Lines; - is standard output.")]
Mqtt = Annotated[Text, _option(_ALERTS, "mqtt://HOST/TOPIC", "Publish alerts to an MQTT broker.")]
Webhook = Annotated[Text, _option(_ALERTS, "URL", "POST each alert as JSON.")]
OnAlert = Annotated[Text, _option(_ALERTS, "COMMAND", "Run this for each alert, with its JSON on standard input.")]

Page = Annotated[
    Path, _option(_REPORT, "REPORT.html", "The page; a CSV goes beside it. [default: report.html]", "--output", "-o")
]
Export = Annotated[Text, _option(_REPORT, "DIR", "Every table as CSV and Parquet, and the scans as in ITU-R SM.1809.")]
Timezone = Annotated[
    Text, _option(_REPORT, "Europe/Lisbon", "For the report's times and the busy hour. [default: UTC]")
]
Title = Annotated[Text, _option(_REPORT, "TEXT", "The report's title.")]
Location = Annotated[Text, _option(_REPORT, "TEXT", "The site's name.")]
Position = Annotated[Text, _option(_REPORT, "38.71,-9.14", "The site's degrees north and east.")]
AntennaType = Annotated[Text, _option(_REPORT, "TEXT", "What antenna was used.")]
