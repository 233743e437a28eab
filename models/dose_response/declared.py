"""Find the columns and the outcomes that a PyMC model declares."""

import re
from collections.abc import Mapping, Sequence
from itertools import combinations, islice
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from pymc.distributions.distribution import support_point
from pymc.distributions.moments.means import mean as distribution_mean
from pymc.exceptions import UndefinedMomentException
from pytensor.graph.replace import clone_replace, graph_replace
from pytensor.graph.traversal import ancestors, graph_inputs
from pytensor.tensor.random.basic import BernoulliRV
from pytensor.tensor.sharedvar import TensorSharedVariable
from pytensor.tensor.subtensor import AdvancedSubtensor

from ...data import DataError
from ...data.responses.words import TOXICITY, words
from ...data.tables.cells import label_key, label_text
from ..arrays import Array
from ..compiled.tensor import pt
from .rows import MISSING, Row, Rows

# A trial's tables and methods have these names already.
_RESERVED = {
    "cohort", "cohorts", "date", "doses", "follow_up", "given", "ignore", "level", "n", "outcome",
    "patient", "prob", "role", "status", "weight",
}  # fmt: skip
_MOST_CANDIDATES = 10


def _data_in(graphs: Sequence[Any]) -> set[Any]:
    return {x for x in graph_inputs(graphs) if isinstance(x, TensorSharedVariable)}


def _kind(rv: Any) -> str:
    if isinstance(rv.owner.op, BernoulliRV):
        return "binary"
    return "count" if rv.dtype.startswith("int") else "continuous"


class Declared:
    """`doses`, `responses` and `columns` are the `pm.Data` of a row, in its order."""

    def __init__(self, model: pm.Model, toxicity: str | None, labels: Mapping[str, Any]) -> None:
        self.model = model
        names = [rv.name for rv in model.observed_RVs]
        toxic = [x for x in names if x == toxicity or (not toxicity and TOXICITY.search(words(x)))]
        if toxicity and not toxic:
            raise ValueError(f"toxicity must be one of the outcomes {names}, not {toxicity!r}")
        self.observed = sorted(model.observed_RVs, key=lambda rv: [rv.name] != toxic)
        data = [list(_data_in([model.rvs_to_values[rv]])) for rv in self.observed]
        self.responses = [x[0] for x in data if len(x) == 1 and x[0].ndim == 1]
        if not names or len(set(self.responses)) != len(names):
            raise ValueError("the model must observe each variable through a vector pm.Data")
        found = self._row_data()
        self.doses = [x for x in found if re.match("(?i)dose", x.name)]
        self.columns = [x for x in found if x not in self.doses]
        for x in (x for x in found if x.ndim > 1 + (x in self.doses)):
            raise ValueError(f"pm.Data({x.name!r}) must be a vector: give each column its own")
        self.rows = Rows(
            drugs=sum(x.get_value().shape[1] if x.ndim == 2 else 1 for x in self.doses),
            outcomes=tuple(rv.name for rv in self.observed),
            kinds=tuple(map(_kind, self.observed)),
            strata=tuple(x.name for x in self.columns),
            parents=self._parents() if len(names) > 1 else (),
            labels={name: tuple(map(label_text, x)) for name, x in labels.items()},
            knows_toxicity=len(names) == 1 or len(toxic) == 1,
        )
        self._check_names()
        self._checked: set[Row] = set()

    def _check_names(self) -> None:
        rows = self.rows
        outcomes = set(rows.outcomes if rows.others else ())
        for name in sorted(_RESERVED & {*outcomes, *rows.strata} | {"response"} & set(rows.strata)):
            raise ValueError(f"a trial has its own use for the name {name!r}: rename that variable")
        for name, labels in rows.labels.items():
            if name not in rows.strata or len(set(map(label_key, labels))) < max(len(labels), 1):
                raise ValueError(f"labels needs distinct names for one of {list(rows.strata)}")

    def _row_data(self) -> list[Any]:
        """Those with a value for each subject. Any other vector is a constant of the model."""
        used = _data_in(self.observed) - set(self.responses)
        vectors = [x for x in self.model.data_vars if x.ndim and (x in used or x.name == "dose")]
        doses = [x for x in vectors if x.name == "dose"]
        doses = doses or [x for x in vectors if re.match("(?i)dose", x.name)]
        if not doses:
            raise ValueError('the model needs a vector pm.Data("dose")')
        length = len(doses[0].get_value(borrow=True))
        alike = [x for x in vectors if len(x.get_value(borrow=True)) == length]
        others = [x for x in alike if x is not doses[0]]
        needed = self._that_must_grow(doses[0], others) if length and others else others
        return [x for x in alike if x is doses[0] or x in needed]

    def _that_must_grow(self, dose: Any, others: list[Any]) -> Sequence[Any]:
        """The fewest of the `others` with which the likelihood takes one more subject."""
        model = self.model
        data = [dose, *self.responses, *others]
        inputs = [pt.tensor(dtype=x.dtype, shape=(None,) * x.ndim) for x in data]
        terms: Any = model.logp(self.observed, sum=False)
        swaps: Any = dict(zip(data, inputs, strict=True))
        terms = clone_replace(terms, swaps, rebuild_strict=False)
        point = model.initial_point(0)
        options: Any = {"mode": "FAST_COMPILE", "on_unused_input": "ignore"}
        function = pytensor.function([*inputs, *model.value_vars], terms, **options)
        sizes = range(len(others) + 1) if len(others) <= _MOST_CANDIDATES else [0, len(others)]
        for chosen in (x for size in sizes for x in combinations(others, size)):
            grows = [x not in others or x in chosen for x in data]
            values = [x.get_value() for x in data]
            values = [
                np.concatenate([x, x[:1]]) if y else x for x, y in zip(values, grows, strict=True)
            ]
            try:
                function(*values, *(point[x.name] for x in model.value_vars))
            except AssertionError, IndexError, ValueError:
                continue
            return chosen
        raise ValueError(
            "the model must take any number of subjects, with a pm.Data for each column"
        )

    def _parents(self) -> tuple[int, ...]:
        used = [set(ancestors(rv.owner.op.dist_params(rv.owner))) for rv in self.observed]
        pairs = enumerate(zip(self.observed, self.responses, strict=True))
        parents = [k for k, own in pairs if any(set(own) & x for x in used[:k] + used[k + 1 :])]
        for rv in (self.observed[k] for k in parents if _kind(self.observed[k]) != "binary"):
            raise ValueError(f"one outcome may depend on another only if that is binary: {rv.name}")
        return tuple(parents)

    def mean(self, rv: Any) -> Any:
        """Given the other outcomes, or None if it is not known."""
        try:
            return distribution_mean(rv)
        except NotImplementedError, UndefinedMomentException:
            return self.model.named_vars.get(f"{rv.name}_mean" if self.rows.others else "mean")

    def described(self, means: Sequence[Any], variables: Sequence[Any]) -> list[Any]:
        """Each outcome's mean over the others, or else a central value; then the `variables`."""
        model = self.model
        pairs = zip(self.observed, means, strict=True)
        centres = [support_point(rv) if x is None else x for rv, x in pairs]
        graphs: Any = model.replace_rvs_by_values([*centres, *variables])
        declared = [model.observed_RVs.index(x) for x in self.observed]
        length = self.doses[0].shape[0]
        for parent in sorted(self.rows.parents, key=declared.__getitem__, reverse=True):
            data, chance = self.responses[parent], graphs[parent]
            for k in (k for k in range(len(centres)) if k != parent):
                swaps = [{data: pt.full((length,), x, data.dtype)} for x in (0, 1)]
                without, with_it = (graph_replace(graphs[k], x, strict=False) for x in swaps)
                if without is not graphs[k]:
                    graphs[k] = (1 - chance) * without + chance * with_it
        swaps: Any = dict.fromkeys(self._lengths(), length)
        swaps |= {x: pt.zeros((length,), x.dtype) for x in self.responses}
        graphs = graph_replace(graphs, swaps, strict=False)
        graphs[: len(centres)] = [
            pt.atleast_1d(x.astype("float64")) for x in graphs[: len(centres)]
        ]
        return graphs

    def for_rows(
        self, rows: Array, columns: Sequence[str], parameters: Mapping[Any, Any]
    ) -> list[Any]:
        """The outcomes as random variables, for these rows and in terms of other `parameters`."""
        fields = iter(np.where(rows == MISSING, 0, rows).T)
        swaps = dict.fromkeys(self._lengths(), pt.as_tensor(len(rows), dtype="int64"))
        for x in *self.doses, *self.responses, *([self.model[x] for x in columns] or self.columns):
            own = (
                np.column_stack(list(islice(fields, x.get_value().shape[1])))
                if x.ndim == 2
                else next(fields)
            )
            swaps[x] = pt.as_tensor(own.astype(x.dtype))
        return clone_replace(self.observed, swaps | dict(parameters), rebuild_strict=False)

    def _lengths(self) -> set[Any]:
        """An observed variable's length may come from a dimension, or from its responses."""
        dims = [x for rv in self.observed for x in self.model.named_vars_to_dims.get(rv.name, ())]
        return {self.model.dim_lengths.get(x) for x in dims} - {None}

    def check_strata(self, given: Row) -> None:
        """Compiled code does not check an index, so each new stratum is tried in Python."""
        if given in self._checked:
            return
        problem = f"the model cannot take {self.rows.described(given)}"
        swaps = {
            x: pt.as_tensor(np.array([y], x.dtype))
            for x, y in zip(self.columns, given, strict=True)
        }
        if any(
            x.data[0] != y and x.dtype[0] != "f" for x, y in zip(swaps.values(), given, strict=True)
        ):
            raise DataError(f"{problem}: it needs a whole number")
        nodes = {x.owner for x in ancestors(self.observed) if x.owner}
        for node in (x for x in nodes if isinstance(x.op, AdvancedSubtensor)):
            indices = [x for x in node.inputs[1:] if _data_in([x]) & set(self.columns)]
            if not indices or _data_in(indices) & set(self.doses):
                continue
            graphs = clone_replace([node.outputs[0], *indices], swaps, rebuild_strict=False)
            try:
                function: Any = pytensor.function([], graphs, mode="FAST_COMPILE")
                _, *found = function()
            except IndexError:
                found = [-1]
            if any(np.min(x) < 0 for x in found):
                raise DataError(f"{problem}: it has no such stratum")
        self._checked.add(given)
