"""The system prompt, and the files that feed it."""
