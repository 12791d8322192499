"""GitHub, through the user's own `gh`, and the git remotes that lead there."""
