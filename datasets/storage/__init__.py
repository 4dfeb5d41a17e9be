"""Persistence of photos, annotations and uploads."""
