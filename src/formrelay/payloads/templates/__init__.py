"""Templates in Jinja syntax, in which an answer always stays text.

`template` is what a destination declares, and `names` makes the values that it can use. `syntax` reads a template
without running it, and `checking` refuses a bad one when it is saved.

A template is an owner's program, so it runs only in the small processes of `workers`. There, `sandbox` turns it into
pieces, each either its own text or a value, and `escaping` writes each value as its place in the format needs.
"""

from formrelay.payloads.templates.template import Format, Piece, Template

__all__ = ["Format", "Piece", "Template"]
