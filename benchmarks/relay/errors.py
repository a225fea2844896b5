"""The one error of the benchmark."""


class Unmeasurable(Exception):
    """A figure would mean nothing: a program is missing, or a submission was refused, lost or out of order."""
