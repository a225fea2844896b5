"""Who may use the service: owners, their passwords and sessions, and tokens.

What a caller may reach once it is known is decided in `app.access`. Cookies and headers belong in `web`.
"""
