"""Says what kind of signal some samples hold, and measures its keying."""
