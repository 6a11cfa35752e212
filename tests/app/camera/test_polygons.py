"""The simplification of outlines."""

import numpy as np

from striate.camera.polygons import simplify_polygon


def test_only_the_vertices_beyond_the_tolerance_remain():
    square = [[0, 0], [2, 0], [2, 2], [0, 2]]
    vertices = np.array([square[0], [1, 0.05], *square[1:3], [1, 2.2], square[3], [0, 1]])
    assert simplify_polygon(vertices, 0.1).tolist() == [*square[:3], [1, 2.2], square[3]]
    assert simplify_polygon(vertices, 0.3).tolist() == square
