"""The session's process: the leader's tools, the worker channel and the workers' turns."""
