"""The result classes. They put labels on arrays, and delegate."""
