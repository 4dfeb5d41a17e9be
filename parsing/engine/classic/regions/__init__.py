"""The region-based data term (section 3.1)."""
