"""Background jobs: the `Job` row, its batches, leases and retries."""
