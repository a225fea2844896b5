"""HTTP: the API, the console, OpenRosa and public links. Each is thin, and calls `relay`."""
