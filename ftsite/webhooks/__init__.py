"""Signed notifications of ended jobs, following https://www.standardwebhooks.com."""
