"""Destinations: their settings and URLs, which event a revision makes, and the retry tables. All pure."""
