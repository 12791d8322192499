"""`neta bench`: measures ways of working on tasks made from a repository's own history."""
