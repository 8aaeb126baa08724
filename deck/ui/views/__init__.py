"""View models: records in, cleaned and styled lines out. No widget and no I/O."""
