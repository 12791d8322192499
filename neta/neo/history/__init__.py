"""Saved sessions, and their compaction."""
