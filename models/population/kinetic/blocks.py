"""The arrays that the sweep's kernels work on. `laplace` gives the method.

Eight subjects make a block, and each array's last axis runs through their lanes.
"""

from typing import NamedTuple

from ...arrays import Array
from .axis import SHIFT_SITES

# A subject's effects are the shift, the level, the occasions' levels, their absorption, the rate.
LEVEL = len(SHIFT_SITES)
FIRST_SLOT, FIRST_SAMPLE, FIRST_OWN, LINEAR, WIDTH = range(5)  # rows of `Layout.blocks`
FIRST_ROW, ABSORPTION = range(2)  # of `Layout.slots`
WEIGHT, TARGET = range(2)  # of `Sites.samples`


class Layout(NamedTuple):
    """A block has slots, whose samples share their kinetics. A sample has parts, which add up.

    A part's log is `own_rows` · v + `shared_rows` · s + its response, and a slot's log kinetics are
    `kinetic_rows` · s plus its subject's own. `columns` picks a subject's s from the shared
    coefficients, which end with the kinetics' centres and a 1. `kinds` has the place in h
    of each effect's SD.
    """

    blocks: Array
    slots: Array
    starts: Array
    samples: Array
    table: Array
    own_rows: Array
    shared_rows: Array
    kinetic_rows: Array
    columns: Array
    kinds: Array
    shift_positions: Array
    poles: Array
    logged: bool


class Sites(NamedTuple):
    """The stand-in. A sample has the precision WEIGHT / SD², and misses by `own` v + `shared` s.

    Given the kinetics, a sum of doses is made linear about each part's `linear` term, and TARGET
    allows for that. The log density also has the slopes `own_tilt` in v and `shared_tilt` in s,
    which make its mean right.
    """

    own: Array
    shared: Array
    samples: Array
    linear: Array
    own_tilt: Array
    shared_tilt: Array


class Bend(NamedTuple):
    """How the typical curve makes up for what is not linear in the kinetics.

    With each part's other terms at `reference`, a sample's log curve exceeds the stand-in's by ρ.
    That has `slopes` in the three log kinetics and in their centres, and then an intercept. The
    model's s is the stand-in's less `projection` ρ, at the `columns`.
    """

    columns: Array
    projection: Array
    reference: Array
    slopes: Array


class Offsets(NamedTuple):
    """What the shared coefficients add to the parts, the kinetics and the stand-in's misses.

    A subject's own log kinetics are their effects times the `stretch`.
    """

    parts: Array
    kinetics: Array
    misses: Array
    stretch: Array


class Factor(NamedTuple):
    """U, with its diagonal inverted, and what else the variances and the wild indicators fix.

    `constant` has each subject's log normalisers, and `shift` the shift's precision.
    """

    root: Array
    inverse_sd: Array
    precision: Array
    prior: Array
    shift: Array
    constant: Array


class State(NamedTuple):
    """`white` is ε. `wild` is 1 or 0 for each sample, and then for each subject's level."""

    h: Array
    shared: Array
    effects: Array
    wild: Array
    white: Array
    curve: Array
    density: Array


class Work(NamedTuple):
    """Scratch rows, each as long as the parts, the samples, the slots or the effects."""

    parts: Array
    samples: Array
    slots: Array
    effects: Array
