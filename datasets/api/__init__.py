"""Datasets, classes, images, imports and exports under /api/v1/."""
