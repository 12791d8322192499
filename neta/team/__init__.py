"""The team's rules, with no I/O."""
