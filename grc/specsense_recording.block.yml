id: specsense_recording
label: Recording Source
category: '[specsense]'
flags: [python]

parameters:
- id: path
  label: File
  dtype: file_open
  default: ''
- id: rate
  label: Sample Rate
  dtype: real
  default: samp_rate
- id: format
  label: Format
  dtype: string
  default: ''
- id: repeat
  label: Repeat
  dtype: bool
  default: False

outputs:
- {label: out, dtype: complex}

asserts:
- ${ rate > 0 }

templates:
  imports: from specsense_blocks.gr.source_blocks import RecordingSource
  make: |-
    RecordingSource(${path}, ${rate}, ${format}, ${repeat})

documentation: |-
  Any recording that "specsense sense" opens: SigMF, WAV, raw and the rest.

  Format (cu8, ci8, ci16, cf32) is needed only if the file does not say. A file with another sample rate is refused.

file_format: 1
