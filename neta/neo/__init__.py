"""Neo, the built-in agent."""
