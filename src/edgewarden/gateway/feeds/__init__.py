"""Where messages come from. A feed only receives and commits; its lane does the reading."""
