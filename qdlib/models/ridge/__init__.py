"""Kernel ridge regression (KRR) on any number of windows.

Read in this order: kernels.py defines the eight kernels, krr.py is the model, tuning.py selects its hyperparameters,
and solver.py solves its linear system, exactly or by the Nyström method.
"""
