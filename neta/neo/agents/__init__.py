"""Worktree agents: other Neos that work beside a chat, each on a branch of its own."""
