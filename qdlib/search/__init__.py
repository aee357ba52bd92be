"""Searches over hyperparameters. They see only an objective function."""
