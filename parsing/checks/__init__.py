"""Label checks, similar photos and the choice of photos to label, for a stored dataset."""
