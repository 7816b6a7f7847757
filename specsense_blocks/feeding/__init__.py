"""Between a source and the sensor: settling, live queues, lost samples and sweeps."""
