"""Move the kinetics' means and SDs, given every subject's own values."""

import math

import numpy as np

from .....models.arrays import Array
from .....models.compiled.jit import kernel, kernel_part
from .hyperpriors import GROUP_SDS, SDS


@kernel_part
def _move_sd(h: Array, at: int, prior: Array, count: float, squares: float, randoms: Array) -> None:
    """Metropolis steps on the log SD of `count` normal values, whose squares sum to `squares`."""
    if prior[1, at] == 0:
        return
    for n in range(0, len(randoms), 3):
        old = h[at]
        new = old + 2.2 * randoms[n] / math.sqrt(2 * count + prior[1, at])
        odds = count * (old - new) + 0.5 * squares * (math.exp(-2 * old) - math.exp(-2 * new))
        odds += 0.5 * prior[1, at] * ((old - prior[0, at]) ** 2 - (new - prior[0, at]) ** 2)
        if odds > -0.5 * (randoms[n + 1] ** 2 + randoms[n + 2] ** 2):  # the log of a uniform
            h[at] = new


@kernel
def recentre(
    h: Array, groups: Array, effects: Array, units: Array, prior: Array, normals: Array
) -> None:
    """Move the means and SDs in place, holding every subject's kinetics. It is reversible.

    `units` is (2, kinetic, occasion): whether that is a value of its own, and its group, or -1 if
    any value spans groups. `prior` has the mean and the precision of h.
    """
    for k in range(len(normals)):
        nested = units[1, k, 0] >= 0
        counts, sums = np.zeros(len(groups)), np.zeros(len(groups))
        sd, squares = math.exp(h[SDS + k]), 0.0
        for o in range(len(effects)):
            effects[o, k] *= sd
            counts[max(units[1, k, o], 0)] += units[0, k, o]
            sums[max(units[1, k, o], 0)] += units[0, k, o] * effects[o, k]
            squares += units[0, k, o] * effects[o, k] ** 2
        moves = np.zeros(len(groups))
        for half in range(2):
            between = 0.0
            for g in range(len(groups)):
                between += groups[g, k] ** 2
            randoms = normals[k, 24 * half : 24 * half + 24]
            _move_sd(h, SDS + k, prior, counts.sum(), squares, randoms[:12])
            _move_sd(h, GROUP_SDS + k, prior, len(groups), between, randoms[12:])
            if half == 0:
                _move_means(h, k, groups, nested, prior, counts, sums, normals[k, 48:], moves)
                for g in range(len(groups)):
                    squares += moves[g] * (counts[g] * moves[g] - 2 * sums[g])
        sd = math.exp(h[SDS + k])
        for o in range(len(effects)):
            effects[o, k] = (effects[o, k] - moves[max(units[1, k, o], 0)]) / sd


@kernel_part
def _move_means(
    h: Array,
    k: int,
    groups: Array,
    nested: bool,
    prior: Array,
    counts: Array,
    sums: Array,
    normals: Array,
    moves: Array,
) -> None:
    """Draw the mean, and any `nested` groups' departures. `moves` gets each group's change."""
    within = math.exp(2 * h[SDS + k])
    between = math.exp(2 * h[GROUP_SDS + k]) * nested
    precision, total = prior[1, k], prior[1, k] * (prior[0, k] - h[k])
    for g in range(len(groups) if nested else 1):
        weight = 1 / (within / counts[g] + between)
        precision += weight
        total += weight * (sums[g] / counts[g] + groups[g, k] * nested)
    move = (total / precision + normals[-1] / math.sqrt(precision)) * (prior[1, k] > 0)
    h[k] += move
    moves[0] = move
    for g in range(len(groups) * nested):
        precision = counts[g] / within + 1 / between
        centre = (sums[g] + counts[g] * (groups[g, k] - move)) / within / precision
        new = centre + normals[g] / math.sqrt(precision)
        moves[g] = move + new - groups[g, k]
        groups[g, k] = new
