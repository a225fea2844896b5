"""Forms and their answers. Nothing here touches a disk, a network or a clock.

Start with `fields.flatten`, which turns answers of every question type into one kind of field. Conditions, labels,
payloads and reports work on those, and so need to know little about the types.
"""
