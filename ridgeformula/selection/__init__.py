"""Selection of lambda: the grid, folds, cross-validation and information criteria."""
