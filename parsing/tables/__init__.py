"""The paper's tables, reproduced on any dataset. Each row is backed by an `Evaluation`."""
