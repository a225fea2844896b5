"""Tells owners about queues in trouble: when to raise an alert (`rules`), its words (`texts`) and its email (`mail`).

Nothing here sends a delivery or changes one. That is `delivery`, which calls `rules` with each result.
"""
