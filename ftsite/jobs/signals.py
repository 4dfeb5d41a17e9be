from django.dispatch import Signal

job_ended = Signal()
"""Sent with the argument `job`, inside the transaction that sets the job's final status."""
