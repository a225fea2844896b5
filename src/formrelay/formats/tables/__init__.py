"""CSV and xlsx files as people save them, read as data models and as submissions.

`delimited` and `workbook` turn bytes into rows of text, and `table` finds the header among them. From there on the two
kinds of file are one, so a row means the same in both. What could mean two things is refused with the way to settle it.
"""
