"""From a history to an occupancy report and its tables."""
