"""The built-in slash commands, a module to a subject."""
