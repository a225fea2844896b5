"""The report by respondent, as a page and as a PDF."""
