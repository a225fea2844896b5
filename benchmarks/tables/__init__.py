"""Measures the PostgreSQL destination against dlt. `__main__` says how to run it."""
