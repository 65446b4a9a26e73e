"""Row-space reduction, which gives wide data at most one column for each row."""
