"""How each kind of place is reached, through its own program."""
