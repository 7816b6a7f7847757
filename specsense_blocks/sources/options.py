"""Options for a source, beyond the rate, frequency and format that the sensor's configuration holds."""

from typing import Annotated

from msgspec import Meta

from specsense_blocks.recordings.options import ReadOptions

DEFAULT_SETTLE_S = 0.1
LONGEST_BUFFER = 1 << 17  # samples, in any common driver; it stands for that of a radio which cannot be asked


class SourceOptions(ReadOptions, frozen=True):
    antenna: str | None = None
    bandwidth_hz: Annotated[float, Meta(gt=0, le=1e10)] | None = None
    bias_tee: bool | None = None  # None leaves it as it is
    settle_s: Annotated[float, Meta(ge=0, le=60)] | None = None  # ignored after a retune; None suits the source
    timeout_s: Annotated[float, Meta(gt=0, le=3600)] = 5.0  # of silence, before a radio counts as gone
    duration_s: Annotated[float, Meta(gt=0, le=1e9)] | None = None
    realtime: bool = False  # play a recording or a scene as a radio would deliver it
    loop: bool = False
