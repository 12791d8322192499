"""The plain shell: a chat on a terminal, or through a pipe."""
