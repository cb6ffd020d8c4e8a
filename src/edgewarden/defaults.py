"""Defaults that the commands, the site file and the Python calls share."""

DEFAULT_PLATFORM = "sky"
MAX_DEVICES = 120_000
