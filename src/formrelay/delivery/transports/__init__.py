"""Ways to reach a receiver. Each has one method, which makes one attempt and never raises."""
