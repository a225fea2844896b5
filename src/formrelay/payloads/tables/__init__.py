"""Submissions as rows of typed tables, for database destinations and for exports.

    layout = Layout("households", versions)
    for table, row in RowMaker(layout).rows(revision, links): ...

`names` makes identifiers, `columns` says which columns a question needs, `layout` places them in tables, and `rows`
fills them.
"""
