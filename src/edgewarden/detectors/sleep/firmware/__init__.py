"""What runs on the mote itself, as C."""
