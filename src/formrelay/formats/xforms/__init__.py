"""Reads ODK's formats: XLSForms, XForms and their instances.

pyxform converts an XLSForm to an XForm and both are read from that, so they cannot disagree. What Kobo shares with ODK
belongs here too. The OpenRosa protocol belongs in `web`.
"""
