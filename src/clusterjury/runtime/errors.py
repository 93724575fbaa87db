"""The error that users see."""


class InputError(ValueError):
    """The data or an option cannot be used. The message names the cause and the remedy."""
