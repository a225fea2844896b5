"""How fast formrelay accepts and delivers, beside Celery on Redis and a relay that stores nothing.

One process makes the load and receives it, so both ends of a latency are read from one clock. Everything that is
measured is a process of its own, started in a scratch folder and listening on loopback.
"""
