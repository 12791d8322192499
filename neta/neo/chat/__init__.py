"""A chat with a person, on any screen."""
