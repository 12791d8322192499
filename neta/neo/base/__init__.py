"""Types and helpers that all of Neo shares."""
