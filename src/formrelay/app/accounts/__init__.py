"""Who may use the service: accounts, their members, passwords and sessions, and tokens.

What a known caller may do is decided in `app.rights` and `app.access`. Cookies and headers belong in `web`.
"""
