"""The tasks that score the folds' eval sets, and how their results become scores."""

from collections.abc import Callable, Sequence

import numpy as np

from boosting.arrays import Array, offsets
from boosting.cuda import metrics
from boosting.cuda.memory import Arrays, Blank, Memory
from boosting.cuda.metrics import TASK, WATCHED, count_beaten, merge_runs, score_rows
from boosting.cuda.simt import TILE_ROWS
from boosting.metrics import Metric, Truth, curves, ranks
from boosting.metrics.classification import ClassMean
from boosting.metrics.metric import BuiltIn, RowMean
from boosting.problem import EvalRows, Problem

Reader = Callable[[Array], float]  # From a round's results to one score.


class Scoring:
    def __init__(self, problems: Sequence[Problem]) -> None:
        self._link, self._outputs = problems[0].loss.link, problems[0].outputs
        self._tasks, self._positives = [np.empty(0, TASK)], [np.empty(0, TASK)]
        self._watched = [np.empty(0, WATCHED)]
        self._rows = self._longest_sort = self.width = 0
        self._readers = [
            [
                self._add(problem, fold * self._outputs, watch, metric)
                for watch in problem.eval_sets
                for metric in problem.params.metrics
            ]
            for fold, problem in enumerate(problems)
        ]

    def arrays(self, turn: int) -> Arrays:
        return {
            "tasks": np.concatenate(self._tasks),
            "positives": np.concatenate(self._positives),
            "watched": np.concatenate(self._watched),
            "score_keys": Blank((2, self._rows)),
            "scores": Blank((turn, self.width), np.float64),
        }

    def launch(self, memory: Memory) -> None:
        tasks, run, source = memory.length("tasks"), TILE_ROWS, 0
        memory.launch(score_rows, tasks)
        while run < self._longest_sort:
            memory.launch(merge_runs, tasks, run=run, source=source)
            run, source = 2 * run, 1 - source
        memory.launch(count_beaten, memory.length("positives"), source=source)

    def scores(self, fold: int, results: Array) -> list[float]:
        return [float(read(results)) for read in self._readers[fold]]

    def _add(self, problem: Problem, tree: int, watch: EvalRows, metric: Metric) -> Reader:
        sizes, truth = [table.rows for table in problem.features], watch.truth
        rows = np.arange(sizes[watch.table])[watch.rows] + sum(sizes[: watch.table])
        counted = rows if watch.labels.weight is None else rows[watch.labels.weight > 0]
        function = metric.function
        is_binary = self._outputs == 1 and truth.is_whole and truth.lowest < truth.highest
        if isinstance(metric, BuiltIn):
            # The host's version raises if these labels or predictions do not suit the metric.
            metric.score(truth, problem.predictions(watch.table, watch.rows))
            if isinstance(function, ranks.ShareOfIdeal):
                return self._add_ranks(tree, counted, truth, function, *metric.settings)
            if function is curves.auc and is_binary and truth.weight is None:
                return self._add_area(tree, counted, truth)
            if isinstance(function, RowMean) and set(function.formulas) <= set(metrics.FORMULAS):
                return self._add_mean(tree, counted, truth, function, *metric.settings)
        return self._add_margins(tree, rows, truth, metric)

    def _add_mean(
        self, tree: int, rows: Array, truth: Truth, mean: RowMean, *settings: float
    ) -> Reader:
        decides = isinstance(mean, ClassMean) and mean.decides
        kind = metrics.MEAN_OF_DECISIONS if decides else metrics.MEAN
        tasks = self._tiles(kind, tree, rows, truth.y, truth.weight)
        tasks["formula"] = metrics.FORMULAS.index(mean.formulas[self._outputs > 1])
        tasks["setting"] = mean.setting_for(truth, *settings)
        self._tasks.append(tasks)
        own = self._reserve(tasks, 1)
        return lambda results: mean.result(results[own].sum() / truth.total_weight, truth)

    def _add_ranks(
        self, tree: int, rows: Array, truth: Truth, share: ranks.ShareOfIdeal, *settings: float
    ) -> Reader:
        kind, depth = share.kind, settings[0]
        queries, _ = truth.remember(ranks.queries_of)
        gains = truth.remember(ranks.scale_of, kind, depth).gains[queries.rows]
        code = metrics.PRECISION if kind == ranks.PRECISION else metrics.GAIN
        tasks = self._tiles(code, tree, rows[queries.rows], gains, starts=queries.starts)
        tasks["setting"] = depth
        self._tasks.append(tasks)
        own = self._reserve(tasks, 1)
        result = np.errstate(all="ignore")(share.result)
        return lambda results: result(results[own], truth, *settings)

    def _add_area(self, tree: int, rows: Array, truth: Truth) -> Reader:
        first, is_positive = self._rows, truth.y > 0
        negatives = self._tiles(metrics.SORT, tree, rows[~is_positive])
        last = self._rows
        positives = self._tiles(metrics.SORT, tree, rows[is_positive])
        for tasks in negatives, positives:
            tasks["first"], tasks["last"] = first, last
        self._tasks.append(negatives)
        self._positives.append(positives)
        self._longest_sort = max(self._longest_sort, last - first)
        own, pairs = self._reserve(positives, 1), (last - first) * (self._rows - last)
        return lambda results: results[own].sum() / 2 / pairs

    def _add_margins(self, tree: int, rows: Array, truth: Truth, metric: Metric) -> Reader:
        """For any other metric, the device keeps each round's margins until the turn ends."""
        tasks = self._tiles(metrics.MARGINS, tree, rows)
        self._tasks.append(tasks)
        own = self._reserve(tasks, (tasks["stop"] - tasks["start"]) * self._outputs)
        transform, shape = self._link.transform, (len(rows), self._outputs)
        return lambda results: metric.score(truth, transform(results[own].reshape(shape).T.copy()))

    def _tiles(
        self,
        kind: int,
        tree: int,
        rows: Array,
        y: Array | float = 0.0,
        weight: Array | None = None,
        starts: Array | None = None,
    ) -> Array:
        """Watch these rows, and return tasks that cover them."""
        watched = np.empty(len(rows), WATCHED)
        watched["row"], watched["y"], watched["weight"] = rows, y, 1 if weight is None else weight
        if starts is None:
            starts = np.append(np.arange(0, len(rows), TILE_ROWS), len(rows))
        tasks = np.zeros(len(starts) - 1, TASK)
        tasks["kind"], tasks["tree"], tasks["link"] = kind, tree, self._link.value
        tasks["start"], tasks["stop"] = self._rows + starts[:-1], self._rows + starts[1:]
        self._watched.append(watched)
        self._rows += len(rows)
        return tasks

    def _reserve(self, tasks: Array, sizes: Array | int) -> slice:
        """Give each task its place in a round's results."""
        places = self.width + offsets(np.broadcast_to(sizes, len(tasks)))
        tasks["out"], self.width = places[:-1], int(places[-1])
        return slice(int(places[0]), self.width)
