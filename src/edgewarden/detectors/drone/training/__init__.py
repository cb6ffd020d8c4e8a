"""Training both networks. Nothing that runs a model imports from here."""
