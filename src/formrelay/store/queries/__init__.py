"""The SQL, with one module for each noun. Each query is a function of a `Transaction` and serves both databases.

Access checks belong in `app`, decisions about delivery in `delivery`, and connections in `store.engine`.
"""
