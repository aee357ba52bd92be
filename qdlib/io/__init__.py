"""File formats: readers, writers and stored models and results. Nothing here names a command option."""
