"""Pull requests: what may be pushed, how it is described, and following it."""
