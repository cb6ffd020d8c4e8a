"""The errors that a user can put right."""


class InputError(ValueError):
    """Bad input or usage. The message names the file, the place, the cause and the next step."""


class MissingExtraError(InputError):
    """The work needs an optional part of Edgewarden that is not installed."""
