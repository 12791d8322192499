"""`neta demo`: real processes and real commits, on a model that is scripted."""
