"""What the leader, the workers and a person can ask of a session: one model and one handler each."""
