id: specsense_ed
label: Energy Detector
category: '[specsense]'
flags: [python]

parameters:
- id: interval
  label: Interval (samples)
  dtype: int
  default: 1000

inputs:
- {label: frames, dtype: complex, vlen: "${ (interval + 812) // 512 * 512 }"}

outputs:
- {label: verdict, dtype: complex, vlen: 13, optional: false}
- {label: evidence, dtype: float, optional: true}

asserts:
- ${ interval >= 32 }

templates:
  imports: from specsense_blocks.gr.detector_block import DetectorBlock
  make: |-
    DetectorBlock('ed', ${interval})

documentation: |-
  The mean power of each interval. It hears any signal, but only as well as the noise level is known.

  It takes frames from a Framer with the same Interval. "verdict" goes to Fusion, and "evidence" is -log10 of the p-value, for plotting.

file_format: 1
