"""Submissions as programs read them: the sender's document as JSON or XML, the trigger's query, links and schemas.

All is pure: nothing here touches the database, the network or the clock. What people read is in `reports`, and how a
payload is sent is in `destinations`.
"""
