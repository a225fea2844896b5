"""Operations on submissions: accepting, editing, deleting, reading and searching them.

A submission and its deliveries are stored in one transaction. Parsing a tool's record belongs in `formats`, and the
choice of what each destination is sent in `delivery`.
"""
