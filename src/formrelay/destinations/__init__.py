"""The rules of a destination: its fields, its URL, its events and its retry schedule. All pure."""
