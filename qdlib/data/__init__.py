"""Trajectories, quantum states and the shipped data sets. File formats are in `qdlib.io`."""
