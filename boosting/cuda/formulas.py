"""The CPU's own formulas, as device functions. Only what they are built from is replaced."""

from boosting.cuda.porting import port
from boosting.growers import fixed_point, gain, line_search, nodes, sampling, splitting
from boosting.objectives import derivatives as losses
from boosting.objectives import lambdamart, registry
from boosting.table import queries
from boosting.trees import predictor

exp = port(losses.exp)
derivatives = port(registry.derivatives)
softmax_derivatives = port(losses.softmax_derivatives)
pair_derivatives = port(lambdamart.pair_derivatives)
query_factor = port(lambdamart.query_factor)

leaf_value = port(gain.leaf_value)
split_score = port(gain.split_score)
improves = port(splitting.improves)

start_root = port(nodes.start_root)
start_children = port(nodes.start_children)
penalty_of = port(nodes.penalty_of)
may_split = port(nodes.may_split)
split_gain = port(nodes.split_gain)
is_to_split = port(nodes.is_to_split)
bin_threshold = port(nodes.bin_threshold)
write_node = port(nodes.write_node)
leaf_output = port(nodes.leaf_output)

tree_key = port(sampling.tree_key)
is_sampled = port(sampling.is_sampled)
column_keys = port(sampling.column_keys)
kept_count = port(sampling.kept_count)
swap_partner = port(sampling.swap_partner)

read_cells = port(fixed_point.read_cells)
units_for = port(fixed_point.units_for)
dither = port(fixed_point.dither)
round_units = port(fixed_point.round_units)
is_faint = port(fixed_point.is_faint)
is_starved = port(fixed_point.is_starved)
go_wide = port(fixed_point.go_wide)
pack_remainders = port(fixed_point.pack_remainders)
unpack_remainders = port(fixed_point.unpack_remainders)
widened = port(fixed_point.widened)
fill_branches = port(line_search.fill_branches.py_func)  # type: ignore[attr-defined]
place_mask = port(queries.place_mask)
goes_left = port(predictor.goes_left)
