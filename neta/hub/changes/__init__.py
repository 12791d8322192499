"""A writer's change: its record, and landing, discarding, undoing and redoing it."""
