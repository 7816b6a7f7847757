"""Events: single signals, bounded in time and frequency."""
