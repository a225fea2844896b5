"""Reads the forms and records of other tools as formrelay's own, with one package for each tool.

`form_file` recognises a form of any tool, and `record` is what a tool's reader returns. Everything works on bytes or
parsed JSON: fetching from a server and storing do not belong here.
"""
