"""Per-exemplar detectors and their data term (section 3.2)."""
