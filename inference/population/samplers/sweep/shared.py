"""The shared coefficients s under the stand-in, with every subject's effects integrated out.

A matrix's last row and column belong to the 1 that ends s. A row of a cluster keeps only that
cluster's columns and the common ones, so the work grows in line with the number of groups.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .....models.arrays import Array
from .....models.compiled.jit import kernel_part
from .....models.compiled.lanes import LANES, lanes
from .....models.population.kinetic.blocks import (
    FIRST_OWN,
    FIRST_SAMPLE,
    WIDTH,
    Factor,
    Layout,
    Sites,
    Work,
)  # fmt: skip
from .....models.population.kinetic.hierarchy import COVARIATE_FREEDOM
from .....models.population.kinetic.laplace import pull


class Pattern(NamedTuple):
    """By column: its place in a row, the next one in a row, its cluster, and its prior SD.

    That is its `sizes`, times exp(h) at its `kinds` unless that is -1. A column with a Student's t
    is among the `heavy`, and is normal given a scale that each chain draws.
    """

    places: Array
    following: Array
    clusters: Array
    kinds: Array
    sizes: Array
    heavy: Array


def pattern(clusters: Array, kinds: Array, sizes: Array, heavy: Array) -> Pattern:
    """`clusters` is sorted, and the common columns are the last."""
    clusters = np.r_[clusters, clusters[-1]]
    columns, common = np.arange(len(clusters)), np.searchsorted(clusters, clusters[-1])
    places = columns - np.searchsorted(clusters, clusters)
    places[common:] += places[:common].max(initial=-1) + 1
    following = np.where(np.diff(clusters) > 0, common, columns[1:])
    return Pattern(places, following, clusters[:-1], kinds, sizes, heavy)


@kernel_part
def integrate(
    layout: Layout, sites: Sites, factor: Factor, places: Array, work: Work, matrix: Array
) -> None:
    """The likelihood's precision: Jᵀ W J in s, less what the subjects' effects account for."""
    blocks, weighted, entry = layout.blocks, lanes(work.samples[0]), work.samples[1]
    matrix.fill(0.0)
    for a, tilt in enumerate(sites.shared_tilt):
        matrix[a, -1] = -tilt
    for b, columns in enumerate(layout.columns):
        rows = slice(blocks[FIRST_SAMPLE, b], blocks[FIRST_SAMPLE, b + 1])
        effects = slice(blocks[FIRST_OWN, b], blocks[FIRST_OWN, b + 1])
        root, tilts = lanes(factor.root)[effects], lanes(sites.own_tilt)[effects]
        slopes, precision = lanes(sites.shared)[rows], lanes(factor.precision)[rows]
        size, pulls = len(root), lanes(work.effects)
        for c in range(blocks[WIDTH, b]):
            for j in range(len(slopes)):
                weighted[j] = precision[j] * slopes[j, c]
            own = pulls[c * size : (c + 1) * size]
            tilted = 1.0 * (c == blocks[WIDTH, b] - 1)
            pull(root, lanes(sites.own)[rows], weighted[: len(slopes)], tilts, tilted, own)
            for d in range(c + 1):
                total, other = 0.0, pulls[d * size :]
                for j in range(len(slopes)):
                    total += weighted[j] * slopes[j, d]
                for a in range(size):
                    total -= own[a] * other[a]
                lanes(entry)[0] = total
                for lane in range(LANES):
                    place = places[np.uint64(columns[LANES * c + lane])]
                    matrix[np.uint64(columns[LANES * d + lane]), np.uint64(place)] += entry[lane]


@kernel_part
def prior_sds(pattern: Pattern, h: Array, scales: Array, sds: Array) -> None:
    for a in range(len(sds)):
        sds[a] = pattern.sizes[a] * scales[a]
        sds[a] *= math.exp(h[pattern.kinds[a]]) if pattern.kinds[a] >= 0 else 1


@kernel_part
def factorise_shared(pattern: Pattern, matrix: Array, sds: Array, root: Array) -> float:
    """`root` gets the posterior's U, with its diagonal inverted. Returns the log normalisers."""
    places, total = pattern.places, 0.0
    for a in range(len(sds)):
        for c in range(matrix.shape[1]):
            root[a, c] = matrix[a, c]
        root[a, places[a]] += sds[a] ** -2
    for a in range(len(sds)):
        row, pivot = root[a], 1 / math.sqrt(root[a, places[a]])
        for c in range(len(row)):
            row[c] *= pivot
        row[places[a]] = pivot
        total += math.log(pivot / sds[a])
        b = pattern.following[a]
        while b < len(sds):
            times = row[places[b]]
            for c in range(np.uint64(places[b]), np.uint64(len(row))):
                root[np.uint64(b), c] -= times * row[c]
            b = pattern.following[b]
    return total


@kernel_part
def draw_scales(pattern: Pattern, h: Array, shared: Array, scales: Array, rng: Any) -> None:
    """Their squares are inverse-gamma, given the coefficients."""
    for a in pattern.heavy:
        square = (shared[a] / math.exp(h[pattern.kinds[a]])) ** 2
        chi_square = 2 * rng.standard_gamma((COVARIATE_FREEDOM + 1) / 2)
        scales[a] = math.sqrt((COVARIATE_FREEDOM + square) / chi_square)


@kernel_part
def place_shared(pattern: Pattern, root: Array, shared: Array, white: Array, whiten: bool) -> None:
    """U s = ε. It gives s or, to `whiten`, ε."""
    places = pattern.places
    for a in range(len(white) - 1, -1, -1):
        total, b = root[a, -1], pattern.following[a]
        while b < len(white):
            total += root[a, places[b]] * shared[b]
            b = pattern.following[b]
        if whiten:
            white[a] = total + shared[a] / root[a, places[a]]
        else:
            shared[a] = (white[a] - total) * root[a, places[a]]
