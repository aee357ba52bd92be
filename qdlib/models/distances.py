"""Pairwise squared Euclidean distances."""

from collections.abc import Callable

import numpy as np


def bind_squared_distances(centers: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function from points (n, d) to their squared distances (n, m) from `centers` (m, d).

    It evaluates ‖x − c‖² = −2 x·c + ‖x‖² + ‖c‖² as one matrix product.
    """
    center_terms = np.vstack([-2 * centers.T, np.ones(len(centers)), np.sum(centers * centers, axis=1)])

    def compute_squared_distances(points: np.ndarray) -> np.ndarray:
        point_terms = np.column_stack([points, np.sum(points * points, axis=1), np.ones(len(points))])
        squared_distances = point_terms @ center_terms
        return np.abs(squared_distances, out=squared_distances)  # roundoff can make a zero distance negative

    return compute_squared_distances
