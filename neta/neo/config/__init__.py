"""Neo's configuration: its keys, its files and their trust."""
