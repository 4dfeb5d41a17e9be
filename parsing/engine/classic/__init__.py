"""The paper's evidence source: a region term and per-exemplar detectors, combined by SVMs."""
