"""Short commands that start without click, pydantic or mcp."""
