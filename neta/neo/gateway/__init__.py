"""The gateway: routes messages from chat rooms to Neo's sessions, and may answer them."""
