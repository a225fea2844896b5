"""What a caller may do with destinations: set them up, preview them, test them and backfill them.

What differs between types of destination does not belong here, but in `formrelay.destinations.types`.
"""
