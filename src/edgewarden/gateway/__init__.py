"""The live service: feeds write a journal, a processor reads it, and outputs tell a person."""
