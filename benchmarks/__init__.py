"""Measurements of qdlib beside its baselines. Run them with `make bench`; qdlib/report/benchmarks.py formats them."""
