"""Reads CSV and xlsx files, as people save them, as data models and as submissions.

`delimited` and `workbook` turn bytes into rows of text, and `table` finds the header among them. After that the two
kinds of file are treated alike, so a row means the same in both. Anything ambiguous is refused, with a message that
says how to make it clear. For submissions, `dialects` tells which tool wrote a table, `layout` what its columns
hold, `rows` reads them, and `repeats` joins further tables to them. `own_export` reads formrelay's own workbook.
XLSForms belong in `xforms`, and writing exports belongs in `reports`.
"""
