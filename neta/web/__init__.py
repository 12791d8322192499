"""`neta web`: every session of this machine in a browser. It has no rule of its own."""
