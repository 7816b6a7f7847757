id: specsense_onnx
label: ONNX Detector
category: '[specsense]'
flags: [python]

parameters:
- id: interval
  label: Interval (samples)
  dtype: int
  default: 1000
- id: rate
  label: Sample Rate
  dtype: real
  default: samp_rate
- id: model
  label: Model
  dtype: string
  default: mlp
- id: profile
  label: Profile
  dtype: string
  default: ''
  options: ['', wifi, lte, dvbt-2k, dvbt-8k, dab, ofdm64, qpsk]
  option_labels: [None, Wi-Fi, LTE, DVB-T 2k, DVB-T 8k, DAB, OFDM paper, MLP paper]
- id: device
  label: Device
  dtype: string
  default: auto
  options: [auto, cpu, cuda]
  hide: part

inputs:
- {label: frames, dtype: complex, vlen: "${ (interval + 812) // 512 * 512 }"}

outputs:
- {label: verdict, dtype: complex, vlen: 13, optional: false}
- {label: evidence, dtype: float, optional: true}

asserts:
- ${ interval >= 32 }
- ${ rate > 0 }
- ${ len(model) > 0 }

templates:
  imports: from specsense_blocks.gr.detector_block import DetectorBlock
  make: |-
    DetectorBlock(${model}, ${interval}, ${rate}, profile=${profile}, device=${device})

documentation: |-
  A neural detector: mlp, sae-tf or signature (those two need a Profile), or the path of an .onnx file from "specsense train". A model for another sample rate is refused.

  It takes frames from a Framer with the same Interval. "verdict" goes to Fusion, and "evidence" is -log10 of the p-value, for plotting.

file_format: 1
