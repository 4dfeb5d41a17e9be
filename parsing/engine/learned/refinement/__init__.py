"""Refinement of the selected things at the resolution of the label map, and their final scores."""
