from datetime import timedelta

from ftsite.registry import JobKind, PeriodicTask

JOB_KINDS = {
    "check": JobKind(plan="parsing.checks.jobs.plan_check"),
    "embed": JobKind(plan="parsing.checks.jobs.plan_embedding"),
}
PERIODIC_TASKS = [
    PeriodicTask("parsing.checks.embeddings.delete_unreferenced_embeddings", timedelta(days=1))
]
