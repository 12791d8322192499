"""Starts, reattaches and resumes a leader."""
