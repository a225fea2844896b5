"""How statements run on SQLite and PostgreSQL: connections, transactions, group commit and leases.

All that differs between the two databases belongs here. Queries about forms, submissions and the other nouns belong in
`store.queries`.
"""
