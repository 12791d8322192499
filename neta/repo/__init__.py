"""The working tree and git."""
