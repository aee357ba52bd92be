"""Comparisons of any models on any data. Only `paper`, `study` and `summary` are specific to the paper."""
