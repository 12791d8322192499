"""A launcher of 0.1 starts its other half by this name."""

from neta.launch.inside_mux import main

main()
