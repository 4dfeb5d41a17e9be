"""Shared code of /api/v1/: authentication, pagination, errors and job submission."""
