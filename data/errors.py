"""The error raised for input that cannot be used."""


class DataError(ValueError):
    """The data cannot be used as they are. The message names the cause, and where it is."""
