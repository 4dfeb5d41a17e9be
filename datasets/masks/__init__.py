"""Binary masks, polygon rasterisation and run-length encoding."""
