"""`neta watch`. Standard library only: a hundred tabs may each run one."""
