"""The loop: ask the model, run its tool calls, and ask again."""
