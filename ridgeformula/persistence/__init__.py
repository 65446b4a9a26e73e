"""Saving and loading: records, redaction and the JSON envelope."""
