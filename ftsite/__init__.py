"""Service infrastructure: settings, authentication, storage, jobs and the embedded servers."""

__version__ = "0.1.0"
