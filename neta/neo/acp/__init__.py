"""Neo as an ACP agent."""
