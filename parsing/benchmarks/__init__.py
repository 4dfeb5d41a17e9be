"""The parts of the `benchmark` command. docs/benchmarks.md describes what each one measures.

A part is a module whose `run_benchmark(context)` returns its metrics. Their keys end in the unit
and are part of the `--json` output.
"""

from typing import Any

type Metrics = dict[str, Any]

# In execution order: the parts that use the most memory in this process run last.
PARTS = (
    "jobs",
    "pages",
    "parse",
    "api",
    "burst",
    "review",
    "peer",
    "update",
    "examples",
    "classes",
)
DEFAULT_PARTS = ("jobs", "pages", "parse", "api", "burst", "peer")
SCALE_PARTS = ("jobs", "pages", "parse")
