"""Training the network for video crops."""
