"""Export logic shared by all formats: the item to write, its paths and its geometry."""
