"""From evidence to ordered instances (section 4 of the paper)."""
