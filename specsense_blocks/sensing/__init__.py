"""The streaming sensor: samples in, records out. It needs neither GNU Radio, ZMQ nor TensorFlow."""
