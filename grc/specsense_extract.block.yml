id: specsense_extract
label: Signal Extractor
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
- id: least_rate
  label: Lowest Output Rate
  dtype: real
  default: 0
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
- id: false_events
  label: False Events an Hour
  dtype: real
  default: 1
  hide: part
- id: live
  label: Source
  dtype: bool
  default: True
  options: ['True', 'False']
  option_labels: [Live, Recording]

inputs:
- {label: in, dtype: complex}

outputs:
- {id: pdus, domain: message, optional: true}
- {id: events, domain: message, optional: true}

asserts:
- ${ rate > 0 }
- ${ least_rate >= 0 }
- ${ false_events > 0 }

templates:
  imports: from specsense_blocks.gr.extract_block import ExtractBlock
  make: |-
    ExtractBlock(
        rate=${rate}, freq=${freq}, least_rate=${least_rate}, ignore=${ignore}, kinds=${kinds},
        false_events=${false_events}, live=${live})

documentation: |-
  Finds each signal in the band, and sends its own samples as a PDU: centred, filtered and decimated, from just before its onset.

  The PDU's dictionary holds the event, with its kind and symbol rate, and also rx_rate, rx_freq, offset and last. A signal of over 1,048,576 samples comes in several PDUs with the same id.

  The output rate is 250 kS/s times a power of two: the lowest that holds the signal and is at least Lowest Output Rate, but never more than the input's. Ignore is a list of ranges such as 433.9M:434M.

file_format: 1
