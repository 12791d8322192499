"""Tabs in a terminal multiplexer."""
