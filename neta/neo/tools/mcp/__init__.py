"""MCP servers, as tools."""
