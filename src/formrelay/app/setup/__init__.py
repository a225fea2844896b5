"""An account's set-up as files: exporting it, and applying it to a server.

The command line imports `document` and `variables`, so those two need nothing of the server.
"""
