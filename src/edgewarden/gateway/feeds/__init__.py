"""Where messages come from. A feed only receives and commits; its pipeline does the reading."""
