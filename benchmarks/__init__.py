"""Measurements of speed and size. They are run by hand, on a quiet machine, and are no tests."""
