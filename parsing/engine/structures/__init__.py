"""Data structures that the engine's stages exchange."""
