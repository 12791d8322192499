"""What holds a process in: the sandbox, the shell guard and the keeper."""
