"""Training the network for photos."""
