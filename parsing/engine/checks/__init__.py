"""Label checks and photo similarity. docs/checks.md describes each method."""
