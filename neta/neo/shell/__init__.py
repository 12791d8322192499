"""Neo for a person at a terminal."""
