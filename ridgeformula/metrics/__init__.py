"""Cross-validation measures, assessment metrics and the concordance index."""
