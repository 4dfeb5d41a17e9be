"""Training, parsing and evaluation: the engine, its jobs, the API and the dashboard."""
