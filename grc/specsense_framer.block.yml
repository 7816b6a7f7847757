id: specsense_framer
label: Framer
category: '[specsense]'
flags: [python]

parameters:
- id: rate
  label: Sample Rate
  dtype: real
  default: samp_rate
- id: interval
  label: Interval (samples)
  dtype: int
  default: 1000
- id: freq
  label: Centre Frequency
  dtype: raw
  default: None
  hide: part
- id: noise
  label: Noise Reference
  dtype: file_open
  default: ''
  hide: part
- id: noise_db
  label: Known Noise (dBFS)
  dtype: raw
  default: None
  hide: part

inputs:
- {label: in, dtype: complex}

outputs:
- {label: frames, dtype: complex, vlen: "${ (interval + 812) // 512 * 512 }"}

asserts:
- ${ rate > 0 }
- ${ 32 <= interval <= 65536 }
- ${ not noise or noise_db is None }

templates:
  imports: from specsense_blocks.gr.framer_block import FramerBlock
  make: |-
    FramerBlock(${rate}, ${interval}, freq=${freq}, noise=${noise}, noise_db=${noise_db})

documentation: |-
  The front end. It removes DC, IQ imbalance and impulses, follows the noise floor, whitens, and cuts the stream into one frame for each interval.

  Connect it to detector blocks that have the same Interval. Without a noise reference or a known level, the first 131,072 samples give frames marked unknown.

file_format: 1
