"""PostgreSQL: any number of processes that write and deliver.

Two rules make it behave as SQLite does. A change holds its owner's advisory lock until it commits, and a change of
no owner excludes all others (`backend`). A queue is run only by the node that holds its lease (`leases`).
"""
