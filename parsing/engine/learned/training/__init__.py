"""Training and incremental updates. Inference never imports this package."""
