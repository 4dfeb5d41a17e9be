"""Non-parametric indexes over the training set."""
