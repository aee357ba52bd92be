import itertools

import numpy as np

from qdlib.search.grid import grid_search

GRID = list(itertools.product(range(8, 13), repeat=2))


def test_grid_search_picks_the_closest_candidate_that_is_not_an_outlier():
    errors = {(10, 10): 50.0, (9, 11): np.nan, (11, 9): 1.2, (8, 12): 1.0, (12, 8): 0.9}
    candidates = grid_search(lambda batch: [errors[sizes] for sizes in batch], GRID, np.prod, 100, tolerance=0.04)
    assert {candidate.sizes for candidate in candidates} == set(errors)
    assert [candidate.sizes for candidate in candidates if candidate.outlier] == [(10, 10), (9, 11)]
    assert [candidate.sizes for candidate in candidates if candidate.picked] == [(11, 9)]


def test_grid_search_falls_back_to_the_closest_sizes():
    (closest,) = grid_search(lambda batch: [1.0], GRID, np.prod, 1000)
    assert closest.sizes == (12, 12)
    assert not closest.within_budget
