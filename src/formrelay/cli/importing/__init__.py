"""Reads records from files, folders and Kobo, for `submit`, `pull` and `preview`.

`inputs` reads one file, `plan` orders the records of many, and `batches` sends them to the API. `kobo` pulls a project
through `kobo_api`. The parsing of each format belongs in `formats`, and flags in `cli.commands`.
"""
