"""Read-only views of how delivery is going: an owner's overview and the operator's metrics. Nothing here writes."""
