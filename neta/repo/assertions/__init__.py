"""Reads what tests assert, and finds the assertions that a change deleted, loosened or gave another value."""
