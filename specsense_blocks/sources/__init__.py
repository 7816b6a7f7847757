"""Sources by name: recordings, simulations and radios."""
