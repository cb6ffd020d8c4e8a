"""The live service: feeds write a journal, a judge reads it, outputs and a page tell a person."""
