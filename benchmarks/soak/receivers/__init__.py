"""The receivers. Each has a `url` for each form, counts the deliveries that it has `taken`, and records them."""
