"""A batched quasi-Newton optimizer for a path of penalties, independent of the family."""
