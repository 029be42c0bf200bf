"""Models that suit the table's size: fixed work, spent on slower learning where rows are few."""

from pipeline.auto.keys import ConfigBuilder
from pipeline.auto.main_table import MainTable
from pipeline.settings.features import Step

_WORK = 7e9  # rounds times cells, for one boosted model
_ROW_COST = 25  # of routing a row through a tree, in cells
_FEWEST_ROUNDS, _MOST_ROUNDS = 300, 3000
_NETWORK_WORK = 600_000  # rows times epochs
_SMALL = 3000  # rows


def size_models(main: MainTable, n_rows: int) -> None:
    """`n_rows` is how many a model trains on, which in a forecast is not train's count."""
    config, is_small = main.config, n_rows < _SMALL
    n_columns = len(main.kinds) + sum(_width(step, main.n_outputs) for step in config.steps)
    affordable = _WORK / (n_rows * (n_columns + _ROW_COST) * main.n_outputs)
    rounds = int(round(min(max(affordable, _FEWEST_ROUNDS), _MOST_ROUNDS), -2))
    is_large = affordable < _FEWEST_ROUNDS
    params = {
        "eta": round(max(0.03, 50 / rounds), 2),
        "num_round": rounds,
        "max_depth": 4 if is_small else 8 if is_large else 6,
        "subsample": 0.8,
        "colsample_bylevel": 0.4 if n_columns > 12 else 0.7,
    }
    why = f"for {n_rows:,} rows and up to about {n_columns:,} columns"
    config.gbt.decide({**(config.gbt.decided or {}), **params}, why)
    # A set of models that the user lists is left as it is.
    changes = _changes(config, n_rows, affordable).items()
    presets = {n: {"change": c} for n, c in changes if not config.presets[n]["models"].given}
    if not config.preset.models.given or config.preset.name.is_given:  # as by preset=NAME
        config.presets.decide(presets, "varied models for the blend, chosen by table size")


def _changes(config: ConfigBuilder, n_rows: int, affordable: float) -> dict[str, dict[str, object]]:
    """To each preset's models."""
    rounds, is_small = config.gbt.num_round.value or _FEWEST_ROUNDS, n_rows < _SMALL
    epochs = min(max(_NETWORK_WORK // n_rows, 6), 30)
    network = {"epochs": epochs, "batch_size": 64 if is_small else 256}
    standard: dict[str, object] = {"neural_net": {"params": network}}
    standard["linear"] = {"most_rows": 30_000}
    changes = {"standard": standard}
    if is_small:
        standard["extra_trees"] = {"like": "extra_trees", "most_columns": 1000}
    elif affordable >= _FEWEST_ROUNDS:
        deep = {"max_depth": 11, "colsample_bylevel": 0.7, "num_round": (rounds + 1) // 2}
        standard["gbt_deep"] = {"like": "gbt", "params": deep}
        standard["neighbours"] = {"like": "neighbours", "most_rows": 50_000, "most_columns": 200}
        changes["best"] = {"gbt_deep": standard["gbt_deep"]}
        if affordable >= _MOST_ROUNDS:
            standard["gbt_shallow"] = {"like": "gbt_shallow", "params": {"max_depth": 3}}
    return changes


def _width(step: Step, n_outputs: int) -> int:
    """Roughly how many columns a step gives the models."""
    args = step.args
    if step.hidden:
        return 0
    if step.step == "aggregate":
        return sum(map(len, args["statistics"].values())) * len(args.get("windows", [None]))
    if most := args.get("max_columns") or args.get("max_features") or args.get("components"):
        return int(most) // 2
    listed = next(args[key] for key in ("statistics", "columns", "parts", "order") if key in args)
    return len(listed) * (n_outputs if step.step.startswith("target_encode") else 1)
