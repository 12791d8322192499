"""`neta far`: what runs on a place, for one worker and for as long as its link."""
