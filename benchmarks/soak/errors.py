"""The one error of the soak."""


class CannotContinue(Exception):
    """A server did not start, ended by itself, or stopped answering."""
