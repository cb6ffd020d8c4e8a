"""Settings for each architecture, and the search for better ones."""

from edgewarden.training.tuning.archs import fit_searchable

__all__ = ["fit_searchable"]
