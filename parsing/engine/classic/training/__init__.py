"""Training of the paper's evidence source, as resumable stages."""
