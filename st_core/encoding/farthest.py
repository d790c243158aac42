"""Farthest-point sampling, exact and with nothing compiled."""

import numpy as np
from scipy.spatial import KDTree

from ..geometry.arrays import Floats, Ints, dot

SHORTLIST = 1024


def farthest_first(points: Floats, count: int) -> Ints:
    """`count` indices into points [N, 3], from 0 on, each the farthest from those before. Too few points repeat.

    Distances only fall, so the next picks are among the points that are farthest now, for as long as one of those
    stays ahead of all the rest. Only then are the rest brought up to date.
    """
    tree, order = KDTree(points, balanced_tree=False), [0]
    squares = np.square(points - points[0]).sum(axis=1)
    while len(order) < count and squares.any():
        rest = max(0, len(points) - SHORTLIST)
        shortlist = np.argpartition(squares, rest)[rest:]
        own, columns = squares[shortlist], np.ascontiguousarray(points[shortlist].T)
        bar, reach, picks = max(own[0] if rest else 0.0, np.finfo(float).tiny), np.sqrt(own.max()), []
        while own[best := own.argmax()] >= bar:
            picks.append(shortlist[best])
            offsets = columns - columns[:, best, None]
            np.minimum(own, dot(offsets, offsets), out=own)
        near = KDTree(points[picks]).sparse_distance_matrix(tree, reach, output_type="ndarray")
        np.minimum.at(squares, near["j"], np.square(near["v"]))
        order += picks
    return np.resize(order, count)
