"""Cox regression: the family, its partial likelihood and its risk sets."""
