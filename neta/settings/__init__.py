"""Settings, prompt files and trust."""
