"""The choice among attempts."""
