"""Annotated photo collections: a format-independent scene model, file formats and storage."""
