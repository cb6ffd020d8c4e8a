"""A table's classes are the user's own, so there are no threats to list."""

from edgewarden.description import Description

DESCRIPTION = Description("table", record_noun="row")
