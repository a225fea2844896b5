"""Operations on an owner's stored forms and data models: publishing, loading, reading and removing them.

The rules of a form belong in `formrelay.forms`, and the reading of form files in `formats`.
"""
