"""From events to the transmitters behind them, and alerts when those change."""
