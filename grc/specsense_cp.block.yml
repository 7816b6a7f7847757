id: specsense_cp
label: Cyclic-Prefix Detector
category: '[specsense]'
flags: [python]

parameters:
- id: interval
  label: Interval (samples)
  dtype: int
  default: 1000
- id: ofdm
  label: FFT and Prefix Lengths
  dtype: string
  default: '64,8'

inputs:
- {label: frames, dtype: complex, vlen: "${ (interval + 812) // 512 * 512 }"}

outputs:
- {label: verdict, dtype: complex, vlen: 13, optional: false}
- {label: evidence, dtype: float, optional: true}

asserts:
- ${ interval >= 32 }
- ${ len(ofdm.split(",")) == 2 }

templates:
  imports: from specsense_blocks.gr.detector_block import DetectorBlock
  make: |-
    DetectorBlock('cp', ${interval}, ofdm=${ofdm})

documentation: |-
  Hears OFDM by its repeated prefix, whatever the noise level, timing and carrier offset. The interval must hold two symbols.

  It takes frames from a Framer with the same Interval. "verdict" goes to Fusion, and "evidence" is -log10 of the p-value, for plotting.

file_format: 1
