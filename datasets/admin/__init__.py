"""Admin pages for importing and curating datasets. Each module registers its pages on import."""

from datasets.admin import classes, dataset, images, transfers

__all__ = ["classes", "dataset", "images", "transfers"]
