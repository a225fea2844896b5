"""Reads records from files and folders, for `submit` and `preview`.

`inputs` reads one file, `plan` orders the records of many, and `batches` sends them to the API. The parsing of each
format belongs in `formats`, and flags in `cli.commands`.
"""
