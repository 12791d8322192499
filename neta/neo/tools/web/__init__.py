"""Web search and fetch, behind --search."""
