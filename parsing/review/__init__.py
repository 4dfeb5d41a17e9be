"""Review mode: correcting a parse or an annotation in the browser."""
