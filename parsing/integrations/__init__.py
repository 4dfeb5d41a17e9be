"""Live connections to annotation tools: push photos with pre-labels, and pull corrections."""

# Pre-labels omit objects with a lower score.
DEFAULT_MIN_SCORE = 0.3
