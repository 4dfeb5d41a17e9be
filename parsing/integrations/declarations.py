from ftsite.registry import JobKind

JOB_KINDS = {
    "push": JobKind("parsing.integrations.pushing.plan_push"),
    "predict": JobKind("parsing.integrations.pushing.plan_prediction"),
    "pull": JobKind("parsing.integrations.pulling.plan_pull", queue="transfer"),
}
