"""The launches of one boosting round. They never vary: all that changes lives on the device."""

from boosting.cuda import finalize, gradients, histograms, levels, line_search, margins
from boosting.cuda.memory import Memory
from boosting.cuda.node_splits import offer_levels, offer_thresholds
from boosting.cuda.partition import partition_rows
from boosting.cuda.plan import DevicePlan
from boosting.cuda.ranking import pair_rows


def launch_round(memory: Memory, plan: DevicePlan) -> None:
    trees, tiles = plan.sizes.trees, plan.sizes.trees * plan.sizes.tiles
    if plan.loss.drops_trees:
        memory.launch(margins.drop_trees, tiles)
    if plan.params.loss.is_multiclass:
        memory.launch(gradients.find_normalisers, tiles)
    if plan.params.loss.is_ranking:
        memory.launch(pair_rows, memory.length("queries"))
    memory.launch(gradients.fill_gradients, tiles)
    memory.launch(gradients.choose_units, trees)
    memory.launch(gradients.round_gradients, tiles)
    memory.launch(gradients.choose_widths, 1)
    memory.launch(gradients.list_rows, tiles)
    memory.launch(levels.start_roots, 1)
    for depth in range(plan.depth):
        _launch_level(memory, plan, depth)
    memory.launch(finalize.write_splits, trees)
    memory.launch(finalize.find_leaves, tiles)
    if plan.loss.searches_leaves:
        _launch_line_search(memory, plan)
    else:
        memory.launch(finalize.write_values, trees)
    memory.launch(margins.add_trees, tiles)
    plan.scoring.launch(memory)
    memory.launch(margins.end_round, 1)


def _launch_level(memory: Memory, plan: DevicePlan, depth: int) -> None:
    trees, slices = plan.sizes.trees, plan.slices(depth)
    memory.launch(levels.open_level, trees, depth=depth)
    memory.launch(histograms.clear_histograms, depth=depth)
    memory.launch(histograms.build_histograms, depth=depth)
    if depth:
        memory.launch(histograms.subtract_histograms, depth=depth)
    searchers = min(plan.searchers, plan.widest(depth) * slices)
    memory.launch(offer_thresholds, searchers, depth=depth, slices=slices)
    if plan.sizes.listed:
        memory.launch(offer_levels, searchers, depth=depth, slices=slices)
    memory.launch(levels.split_level, trees, depth=depth, slices=slices)
    if depth + 1 < plan.depth or plan.loss.searches_leaves:
        memory.launch(partition_rows, depth=depth)


def _launch_line_search(memory: Memory, plan: DevicePlan) -> None:
    trees = plan.sizes.trees
    memory.launch(levels.open_level, trees, depth=plan.depth)  # The last leaves get their rows.
    if plan.large_leaves:
        memory.launch(line_search.queue_large_leaves, trees)
        tiles = trees * plan.sizes.tiles + plan.large_leaves
        for known in range(line_search.KEY_DIGITS + 1):
            memory.launch(line_search.weigh_large_leaves, tiles, known=known)
    memory.launch(line_search.find_quantiles)
    memory.launch(line_search.adopt_quantiles, trees)
