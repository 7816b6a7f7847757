id: specsense_fusion
label: Fusion
category: '[specsense]'
flags: [python]

parameters:
- id: detectors
  label: Input Names
  dtype: string
  default: ed,cp
- id: pfa
  label: False-Alarm Probability
  dtype: real
  default: 1e-3

inputs:
- {label: verdict, dtype: complex, vlen: 13, multiplicity: "${ len(detectors.split(',')) }"}

outputs:
- {label: busy, dtype: float, optional: true}
- {id: decisions, domain: message, optional: true}

asserts:
- ${ 0 < pfa < 1 }
- ${ len(detectors) > 0 }

templates:
  imports: from specsense_blocks.gr.fusion_block import FusionBlock
  make: |-
    FusionBlock(${detectors}, ${pfa})
  callbacks:
  - set_pfa(${pfa})

documentation: |-
  Combines the detectors' p-values into one, and decides. The false-alarm probability can change while running.

  Input Names has one name for each input, separated by commas. "busy" is 1 for busy, 0 for idle and 0.5 for unknown.

file_format: 1
