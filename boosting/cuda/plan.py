"""The sizes and arrays for training folds together, worked out before anything is allocated."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from boosting.arrays import Array
from boosting.cuda import records
from boosting.cuda.line_search import KEY_DIGITS, RADIX
from boosting.cuda.memory import Arrays, Blank, full_grid
from boosting.cuda.ranking import ranking_arrays
from boosting.cuda.records import RoundSettings, Sizes
from boosting.cuda.scoring import Scoring
from boosting.cuda.simt import SIMULATED, TILE_ROWS
from boosting.cuda.tables import CHUNK_CELLS, table_arrays
from boosting.growers.fixed_point import CENSUS, TOTALS, units_for
from boosting.growers.params import growth_of
from boosting.objectives.registry import code_of
from boosting.problem import Problem
from boosting.trees.forest import NODE

_FEW_ROWS = 24 if SIMULATED else 256
_MOST_BUILD_TILES = 16
_PLANES = 2  # Any tree may go wide.
_LONGEST_TURN = 32
_TURN_CELLS = 2**33  # Large work has short turns, since Ctrl-C and callbacks wait for their end.
_TURN_BYTES = 2**27  # For the trees and scores that wait for the host.
_HISTOGRAM_SHARE = 1 / 8  # Of the free memory: for stored histograms, and again for blocks' own.


class DevicePlan:
    def __init__(self, problems: Sequence[Problem], free: float) -> None:
        self.params = params = problems[0].params
        self.stacks = list({id(each.features[0]): each.features for each in problems}.values())
        self.scoring = Scoring(problems)
        kind, drops = code_of(params.loss), params.traits.drops_trees
        is_weighted = any(each.weight is not None for each in problems)
        searches = params.loss.searches_leaves
        self.loss = RoundSettings(kind, params.subsample, is_weighted, searches, drops)
        tables: dict[str, Any] = table_arrays(self.stacks)
        self.growth = growth_of(params, bool(tables["directions"].any()))
        trees, features = self._trees(problems), tables["features"]
        self._columns, self._most_levels = features.shape[1], max(0, int(features["levels"].max()))
        self._trained = max(int(each.training.sum()) for each in problems)
        self.depth = min(params.max_depth, self._trained)
        self._nodes = min(2 ** (self.depth + 1), 2 * self._trained) - 1
        large = min(2**self.depth, self._trained // (TILE_ROWS + 1))
        self.large_leaves = len(trees) * large if self.loss.searches_leaves else 0  # At most.
        self._size(len(trees), problems[0].outputs, tables, free)
        self.round_nodes = len(trees) * self._nodes  # The most that a round can store.
        self.round_levels = len(trees) * (self._nodes // 2) * self.sizes.listed
        stored = self.round_nodes * NODE.itemsize + 2 * self.round_levels
        per_round = stored + 8 * self.scoring.width
        cells = len(trees) * self._trained * self._columns
        turn = min(min(_TURN_BYTES, free / 16) // per_round, _TURN_CELLS // cells)
        self.turn = int(np.clip(turn, 1, _LONGEST_TURN))
        self.arrays: Arrays = {
            **tables,
            **self._for_rows(len(problems)),
            **self._for_nodes(),
            **self.scoring.arrays(self.turn),
            **(ranking_arrays(problems) if params.loss.is_ranking else {}),
            "trees": trees,
        }
        chunk = 8 * min(CHUNK_CELLS, self.sizes.rows * self._columns)
        self.nbytes = sum(each.nbytes for each in self.arrays.values()) + self.turn * stored + chunk

    def widest(self, depth: int) -> int:
        """The most nodes that a level can have in all trees."""
        return int(self.sizes.trees * min(2**depth, self._trained))

    def slices(self, depth: int) -> int:
        """How many blocks share the search of each node."""
        return max(1, min(self._columns, self.searchers // self.widest(depth)))

    def _trees(self, problems: Sequence[Problem]) -> Array:
        trees = np.zeros((len(problems), problems[0].outputs), records.TREE)
        tables = [stack[0] for stack in self.stacks]
        for fold, (own, problem) in enumerate(zip(trees, problems, strict=True)):
            table, weight = problem.features[0], problem.weight
            weight = None if weight is None else weight[problem.training]
            own["fold"], own["output"] = fold, np.arange(len(own))
            own["table"], own["features"] = tables.index(table), len(table.schema)
            own["setting"] = problem.loss.setting
            own["kink_width"] = problem.units.kink_width
            own["weight_unit"] = units_for(table.rows if weight is None else weight.sum(), 61)
        return trees.ravel()

    def _size(self, trees: int, outputs: int, tables: dict[str, Any], free: float) -> None:
        """Deep trees keep few histograms: only so many nodes can have more than `few_rows`."""
        features, rows = tables["features"], tables["bins"].shape[1]
        cells = int((features["cell"] + features["bins"]).max())
        affordable = min(free * _HISTOGRAM_SHARE / (8 * _PLANES * cells), 2**30)

        def stored_slots(few_rows: int) -> int:
            return int(2 * trees * max(1, min(2**self.depth // 4, self._trained // few_rows)))

        few_rows = _FEW_ROWS
        while 2 * stored_slots(few_rows) > affordable and stored_slots(few_rows) > 2 * trees:
            few_rows *= 2
        self.searchers = int(np.clip(affordable, 1, full_grid()))
        # Longer tasks flush their shared memory less often, as long as they still fill the device.
        work = (
            trees * self._trained * tables["group_bins"].shape[1] // (2 * full_grid() * TILE_ROWS)
        )
        self.sizes = Sizes(
            trees,
            outputs,
            rows,
            -(-rows // TILE_ROWS),
            cells,
            stored_slots(few_rows),
            few_rows,
            TILE_ROWS * int(np.clip(work, 1, _MOST_BUILD_TILES)),
            min(self._most_levels, self.params.max_cat_threshold),
        )

    def _for_rows(self, folds: int) -> Arrays:
        trees, rows = self.sizes.trees, self.sizes.rows
        is_prepared = self.params.loss.is_multiclass or self.params.loss.is_ranking
        arrays: Arrays = {
            "labels": Blank((folds, rows), np.float64),
            "weights": Blank((folds, rows if self.loss.is_weighted else 0), np.float64),
            "training": Blank((folds, rows), np.bool_),
            "margins": Blank((trees, rows), np.float64),
            "shares": Blank((trees, rows) if self.loss.drops_trees else (0, 0), np.float64),
            "prepared": np.zeros((folds, 2, rows) if is_prepared else (0, 0, 0)),
            "units": Blank((_PLANES, trees, rows)),
            "order": Blank((2, trees, self._trained), np.int32),
            "leaves": Blank((trees, rows), np.int32),
            "totals": Blank((trees * self.sizes.tiles,), TOTALS),
            "census": Blank((trees, CENSUS)),
            "steps": Blank((self.turn,), records.STEP),
        }
        if self.loss.drops_trees:
            arrays["trial"] = arrays["margins"]
        return arrays

    def _for_nodes(self) -> Arrays:
        sizes, shape = self.sizes, (self.sizes.trees, self._nodes)
        widest = self.widest(self.depth - 1)
        offers, listed = max(widest, self.searchers), sizes.listed
        links = 2 * self._columns  # For a `sampling.shuffle`.
        spare = max(self._most_levels, links if self.params.colsample_bynode < 1 else 0)
        slots = 2 * sizes.stored_slots + self.searchers
        arrays: Arrays = {
            "counters": np.zeros(records.QUEUED + records.QUEUES * (self.depth + 1), np.int64),
            "queues": Blank((records.QUEUES, max(widest, self.large_leaves), 2)),
            "roots": Blank((sizes.trees, 3)),
            "nodes": Blank(shape, records.GROWING),
            "remainders": Blank((sizes.trees, 2 * self._nodes)),
            "cursors": Blank(shape),
            "levels": Blank((sizes.trees, self._nodes // 2 * listed), np.uint16),
            "candidates": Blank((sizes.trees, self._columns)),
            "level_links": Blank((sizes.trees, 2, links)),
            "histograms": Blank((slots, _PLANES * sizes.cells)),
            "scratch": Blank((self.searchers, self._columns + spare)),
            "offers": Blank((offers,), records.OFFER),
            "offered_levels": Blank((offers, listed), np.uint16),
        }
        if self.loss.searches_leaves:
            arrays["residuals"] = Blank((2, sizes.trees, self._trained))
            arrays["masses"] = np.zeros((self.large_leaves, KEY_DIGITS, RADIX), np.int64)
            arrays["selections"] = Blank((self.large_leaves, KEY_DIGITS), records.SELECTION)
            arrays["quantiles"] = Blank(shape, np.float64)
            arrays["bounds"] = Blank((*shape, 2), np.float64)
        return arrays
