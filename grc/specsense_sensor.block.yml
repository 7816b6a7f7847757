id: specsense_sensor
label: Spectrum Sensor
category: '[specsense]'
flags: [python]

parameters:
- id: rate
  label: Sample Rate
  dtype: real
  default: samp_rate
- id: freq
  label: Centre Frequency
  dtype: raw
  default: None
  hide: part
- id: pfa
  label: False-Alarm Probability
  dtype: real
  default: 1e-3
- id: interval
  label: Interval
  dtype: string
  default: ''
- id: detectors
  label: Detectors
  dtype: string
  default: ''
- id: profile
  label: Profile
  dtype: string
  default: ''
  options: ['', wifi, lte, dvbt-2k, dvbt-8k, dab, ofdm64, qpsk]
  option_labels: [None, Wi-Fi, LTE, DVB-T 2k, DVB-T 8k, DAB, OFDM paper, MLP paper]
- id: channels
  label: Channels
  dtype: string
  default: ''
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
- id: false_events
  label: False Events an Hour
  dtype: real
  default: 1
  hide: part
- id: ignore
  label: Ignore
  dtype: string
  default: ''
  hide: part
- id: kinds
  label: Own Kinds
  dtype: file_open
  default: ''
  hide: part
- id: learn
  label: Learning Period
  dtype: string
  default: 10min
  hide: part
- id: calibration
  label: Calibration
  dtype: file_open
  default: ''
  hide: part
- id: gain_db
  label: Radio's Gain (dB)
  dtype: string
  default: ''
  hide: ${ 'part' if calibration else 'all' }
- id: device
  label: Device
  dtype: string
  default: auto
  options: [auto, cpu, cuda]
  hide: part
- id: live
  label: Source
  dtype: bool
  default: True
  options: ['True', 'False']
  option_labels: [Live, Recording]
- id: publish
  label: Publish On
  dtype: string
  default: ''
- id: streams
  label: Stream Outputs
  dtype: bool
  default: False
  hide: part

inputs:
- {label: in, dtype: complex}

outputs:
- {label: tagged, dtype: complex, optional: true, hide: "${ not streams }"}
- {label: clear, dtype: float, optional: true, hide: "${ not streams }"}
- {id: decisions, domain: message, optional: true}
- {id: events, domain: message, optional: true}
- {id: emitters, domain: message, optional: true}
- {id: alerts, domain: message, optional: true}

asserts:
- ${ rate > 0 }
- ${ 0 < pfa < 1 }
- ${ false_events > 0 }
- ${ not noise or noise_db is None }

templates:
  imports: from specsense_blocks.gr.sensor_block import SensorBlock
  make: |-
    SensorBlock(
        rate=${rate}, freq=${freq}, pfa=${pfa}, interval=${interval}, detectors=${detectors}, profile=${profile},
        channels=${channels}, noise=${noise}, noise_db=${noise_db}, false_events=${false_events}, device=${device},
        ignore=${ignore}, kinds=${kinds}, learn=${learn}, live=${live}, publish=${publish}, streams=${streams},
        calibration=${calibration}, gain_db=${gain_db})
  callbacks:
  - set_pfa(${pfa})

documentation: |-
  The whole sensor: it says whether each channel is busy, idle or unknown, at the false-alarm probability that you ask for. That can change while running.

  Empty fields choose for themselves. Interval is a time such as 1ms. Detectors is a list such as ed,cp,mlp. Channels is FIRST:LAST:SPACING, a file, or a name such as pmr446. Publish On is a ZMQ endpoint such as tcp://127.0.0.1:5555.

  A live sensor decides promptly and calls its first 131,072 samples unknown. For a recording it holds those decisions until it knows the noise.

  It follows rx_time, rx_rate and rx_freq tags. Decisions, events, emitters and alerts leave as PMT dictionaries. Whatever is heard in the Learning Period raises no alert, and nor does anything in the ranges under Ignore, such as 433.9M:434M.

  With a Calibration from `specsense calibrate`, and the gain that your radio is set to, levels are in dBm too.

  With Stream Outputs, "tagged" is the input with a "specsense" tag wherever a change of state became known, and "clear" is 1 while every channel is idle.

file_format: 1
