"""The stages of each job kind. Only workers import this package, because it loads torch."""
