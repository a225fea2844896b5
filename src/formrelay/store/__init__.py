"""Everything that is kept: one database, which is also the queue, and the files beside it.

A change is a plain function of a `Transaction`, handed to `Database.write`. All changes for one owner run one
after another, on SQLite and PostgreSQL alike, so such a function may read, decide and write with no further locks.
One module of queries per noun serves both databases. Who may do what belongs in `app`, and sending in `delivery`.
"""
