"""The spin-boson model, and its exact dynamics from the hierarchical equations of motion (HEOM).

`heom` is the entry point. It takes successively finer truncations (`truncation`) of the bath expansion (`bath`) and of
the hierarchy, builds the Liouvillian of each (`hierarchy`) and propagates it (`propagator`), until they converge.
"""
