"""Construction of the design matrix from a formula's terms and the data's columns."""
