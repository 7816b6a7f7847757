"""Records GNU Radio's own DVB-T transmitter into runs/, for `specsense evaluate signature-real`."""

from pathlib import Path

import numpy as np
from gnuradio import blocks, digital, dtv, gr

SAMPLES = 1 << 22


def record(path: Path, mode: object, fft_len: int, guard: object, cp_len: int) -> None:
    cells = 1512 * fft_len // 2048
    settings = dtv.MOD_64QAM, dtv.NH, dtv.C2_3
    # Coded payload is indistinguishable from random symbols, so the chain starts at the mapper.
    payload = np.random.default_rng(0).integers(64, size=cells * 997, dtype=np.uint8)
    graph = gr.top_block()
    graph.connect(
        blocks.vector_source_b(payload.tolist(), True, cells),
        dtv.dvbt_map(cells, *settings[:2], mode, 1.0),
        dtv.dvbt_reference_signals(gr.sizeof_gr_complex, cells, fft_len, *settings, dtv.C2_3, guard, mode, 1, 0),
        digital.ofdm_cyclic_prefixer(fft_len, fft_len + cp_len, 0, ""),
        blocks.head(gr.sizeof_gr_complex, SAMPLES),
        blocks.file_sink(gr.sizeof_gr_complex, str(path)),
    )
    graph.run()


if __name__ == "__main__":
    Path("runs").mkdir(exist_ok=True)
    record(Path("runs/dvbt-2k.cf32"), dtv.T2k, 2048, dtv.GI_1_8, 256)
    record(Path("runs/dvbt-8k.cf32"), dtv.T8k, 8192, dtv.GI_1_4, 2048)
