"""What a model can do: the registry, and one module for each kind of tool."""
