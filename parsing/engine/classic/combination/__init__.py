"""The SVM combination of the data terms (section 3.3)."""
