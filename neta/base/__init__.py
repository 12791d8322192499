"""Small pieces that every layer uses; standard library only."""
