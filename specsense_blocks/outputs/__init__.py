"""Where records go: ZMQ, files, plots and the history."""
