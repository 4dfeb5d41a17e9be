"""Box proposals and the features of their regions of interest."""
