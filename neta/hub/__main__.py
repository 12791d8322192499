"""Starts the hub."""

from neta.base.loading import loading

with loading():
    from neta.hub.process import main

main()
