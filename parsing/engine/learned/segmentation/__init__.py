"""Per-cell class scores."""
