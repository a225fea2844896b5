"""Forms and their answers. Nothing here touches a disk, a network or a clock.

One idea carries this package and those built on it: a form and its answers flatten into a list of fields
(`fields.flatten`). Conditions, labels, payloads and reports all read that list, so each question type is handled
in one place.
"""
