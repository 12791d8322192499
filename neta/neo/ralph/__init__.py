"""The Ralph loop: the model works, the host checks, and round again until the checks pass."""
