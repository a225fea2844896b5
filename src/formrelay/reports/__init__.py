"""Submissions as people read them: the report by respondent, changes, summaries in lists, CSV exports and search.

Nothing here uses the database or the network. Documents that programs read belong in `payloads`.
"""
