"""The daemon's read-only web page, metrics and health check."""
