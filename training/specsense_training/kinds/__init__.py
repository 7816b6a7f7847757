"""Training the network that names signals."""
