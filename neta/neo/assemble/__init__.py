"""Builds a conversation from its config: provider, tools and prompt."""
