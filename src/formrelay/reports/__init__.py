"""Submissions as people read them: the report by respondent, changes, rows of lists and exports, search by words."""
