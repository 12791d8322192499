"""Telegram and Slack: who is heard, what goes back to them, their buttons, and the rooms that a team serves."""
