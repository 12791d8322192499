"""The `neo` command and its subcommands."""
