id: specsense_publisher
label: Decision Publisher
category: '[specsense]'
flags: [python]

parameters:
- id: endpoint
  label: Endpoint
  dtype: string
  default: tcp://127.0.0.1:5555
- id: sensor
  label: Sensor Name
  dtype: string
  default: ''

inputs:
- {id: records, domain: message}

asserts:
- ${ "://" in endpoint }

templates:
  imports: from specsense_blocks.gr.publisher_block import PublisherBlock
  make: |-
    PublisherBlock(${endpoint}, ${sensor})

documentation: |-
  Publishes decisions and events on ZMQ as JSON, for "specsense watch" or any program with a ZMQ library.

  For GNU Radio at the other end, use the stock ZMQ PUB Message Sink instead.

file_format: 1
