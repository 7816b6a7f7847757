id: specsense_scene
label: Scene Source
category: '[specsense]'
flags: [python]

parameters:
- id: scene
  label: Scene
  dtype: string
  default: ofdm
- id: rate
  label: Sample Rate
  dtype: real
  default: samp_rate
- id: snr_db
  label: SNR (dB)
  dtype: real
  default: 0
- id: offset
  label: Carrier Offset (Hz)
  dtype: real
  default: 0

outputs:
- {label: out, dtype: complex}
- {label: truth, dtype: float, optional: true}

asserts:
- ${ rate > 0 }
- ${ abs(offset) < rate / 2 }

templates:
  imports: from specsense_blocks.gr.source_blocks import SceneSource
  make: |-
    SceneSource(${scene}, ${rate}, ${snr_db}, ${offset})
  callbacks:
  - set_snr_db(${snr_db})
  - set_offset_hz(${offset})

documentation: |-
  A simulated scene, by name (ofdm, qpsk, wifi, ism, ...) or TOML file, with overrides such as ofdm,on=50ms.

  SNR and offset can change while running. "truth" is 1 while a signal is on. Add a Throttle.

file_format: 1
