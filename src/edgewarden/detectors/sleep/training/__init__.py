"""Training a model. Running one imports nothing from here."""
