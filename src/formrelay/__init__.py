"""Delivers form and survey responses in order, on an exact retry schedule, and again when they are edited."""
