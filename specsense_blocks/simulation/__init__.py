"""Signals, propagation and receiver faults, for the demo, the tests and training."""
