"""Outgoing connections, and the rule that says which addresses they may reach.

Every connection is opened by `dialer`, which looks the name up, asks `address_rule`, and dials only the addresses that
were permitted. Connections share no limit and no pool of threads, so one that hangs delays no other.

A protocol belongs here when several parts of formrelay speak it, as with HTTP. One that a single type of destination
speaks belongs to that type. Nothing here knows about forms, destinations or retries.
"""
