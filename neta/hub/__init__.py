"""The session's process: the leader's tools, the worker channel and the workers' turns."""

STANDBY = "--standby"  # in place of its arguments: they will come over the socket that the next word numbers
