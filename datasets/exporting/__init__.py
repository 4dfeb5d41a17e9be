"""Exports: each batch of a job writes a partial archive, and the parts are merged into one zip."""
