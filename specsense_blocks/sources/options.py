"""Options for a source, beyond the rate, frequency and format that the sensor's configuration holds."""

from typing import Annotated

from msgspec import Meta

from specsense_blocks.settings import Settings

DEFAULT_SETTLE_S = 0.1


class SourceOptions(Settings, frozen=True):
    gain_db: Annotated[float, Meta(ge=-100, le=200)] | None = None
    antenna: str | None = None
    ppm: Annotated[float, Meta(ge=-1000, le=1000)] = 0.0
    settle_s: Annotated[float, Meta(ge=0, le=60)] | None = None  # ignored after a retune; None suits the source
    timeout_s: Annotated[float, Meta(gt=0, le=3600)] = 5.0  # of silence, before a radio counts as gone
    duration_s: Annotated[float, Meta(gt=0, le=1e9)] | None = None
    realtime: bool = False  # play a recording or a scene as a radio would deliver it
    loop: bool = False
    skip_bytes: Annotated[int, Meta(ge=0, le=1 << 50)] = 0
    trust_format: bool = False
