from ftsite.registry import JobKind

JOB_KINDS = {
    "prepare_review": JobKind(plan="parsing.review.jobs.plan_preparation"),
    "segment": JobKind(plan="parsing.review.jobs.plan_segmentation"),
}
