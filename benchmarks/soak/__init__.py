"""The soak: real servers under load and faults, checked against a record of their own. See docs/soak.md.

`load` makes changes while `faults` strike, and both write the `record`, as do the `receivers`. `checks` and `levels`
then judge that record alone. Only `plants` imports formrelay: all else uses its command line and its API.
"""
