"""The full screen: `neo --tui`."""
