"""Signal processing: arrays in, arrays out, no I/O."""
