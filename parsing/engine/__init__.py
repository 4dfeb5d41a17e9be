"""Training, inference and metrics over arrays, independent of Django and the database."""

import os

# By default an idle OpenMP thread busy-waits for milliseconds, which starves other threads on a
# loaded machine. OpenMP reads these variables once, when torch loads it.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "5000")
