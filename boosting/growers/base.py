"""What a booster asks of a way to grow trees on the CPU."""

from abc import ABC, abstractmethod

import numpy as np

from boosting.arrays import WORD, Array, word_count
from boosting.data.dataset import Features
from boosting.jit.team import Team
from boosting.trees.forest import Forest
from boosting.trees.predictor import Predictor
from boosting.trees.topology import with_numbered_nodes


class TreeGrower(ABC):
    """It sees gradients and never labels. By default rows find their leaves by their raw values."""

    def __init__(self, features: list[Features], training: Array) -> None:
        """Trees grow on the `training` rows of the first table. The others are only predicted."""
        self.features, self.training = features, training

    @abstractmethod
    def grow(self, team: Team, pairs: Array, first_tree: int) -> Forest:
        """A tree for each output. May overwrite `pairs`; `first_tree` seeds column sampling."""

    def leaves(self, team: Team, trees: Forest) -> Array:
        """Each row's leaf in the trees just grown: int32 (tree, padded row of the first table)."""
        found = np.zeros((trees.tree_count, word_count(self.features[0].rows) * WORD))
        self.add(team, with_numbered_nodes(trees), 0, found)
        return found.astype(np.int32)

    def add(self, team: Team, trees: Forest, table: int, margins: Array) -> None:
        """Add trees that `grow` made to the margins of one of the tables."""
        Predictor(trees).add_to(margins, self.features[table].table, team.size)
