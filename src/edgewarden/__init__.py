"""Attack detection for IoT sites, with models small enough for a gateway or a microcontroller."""
