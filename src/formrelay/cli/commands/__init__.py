"""One module for each command or group of commands, named as the user types it.

A module declares the flags, calls the API or the store, and prints the result. Code that several commands share belongs
in `cli`, and the reading of records in `cli.importing`.
"""
