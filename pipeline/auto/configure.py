"""Auto's decisions in their order. Each follows from those before it."""

import sys
from collections.abc import Mapping

from pipeline.auto.encodings import add_encodings
from pipeline.auto.forecast.history import add_forecast
from pipeline.auto.forecast.recurrence import add_recurrence
from pipeline.auto.inputs.files import choose_files
from pipeline.auto.inputs.folder import Folder
from pipeline.auto.inputs.ids import choose_id
from pipeline.auto.inputs.task import choose_task
from pipeline.auto.keys import ConfigBuilder
from pipeline.auto.main_table import as_the_run_reads, profile_main_table
from pipeline.auto.models import add_search, choose_members, pace_models
from pipeline.auto.side_tables.reading import named_tables
from pipeline.auto.side_tables.select_tables import select_tables
from pipeline.auto.side_tables.steps import add_side_features
from pipeline.auto.validation import choose_folds, reconsider_folds
from pipeline.data.readers.files import find_table
from pipeline.errors import check_choice


def work_out(given: Mapping[str, object]) -> ConfigBuilder:
    """`given` holds what the user set, nested as in the config. Prints each decision."""
    config = ConfigBuilder(given)
    folder = Folder.of(config)
    config.competition.name.decide(folder.label, "taken from the data folder's name")
    tables, others = choose_files(folder)
    for name in config.tables.given or {}:  # A misspelt one would leave the real table as it is.
        own = config.table(name)
        if own.given is None or not (own.file.given or find_table(folder.location, f"{name}.csv")):
            check_choice("tables", name, named_tables(others))
    id_name = choose_id(config, tables)
    tables = as_the_run_reads(config, tables)
    main = profile_main_table(folder, tables, id_name, choose_task(config, tables, id_name))
    panel = choose_folds(main)
    side_tables = select_tables(folder, others, main, tables.sample)
    add_side_features(main, side_tables)
    reconsider_folds(main, side_tables)
    add_encodings(main)
    if panel is not None:
        add_forecast(panel)
    else:
        add_recurrence(main)
    pace_models(main, len(main.train) if panel is None else panel.n_training_rows)
    choose_members(main, panel)
    add_search(config)
    for name, steps in (config.features.given or {}).items():
        if steps is None:  # A misspelt one would leave the real feature group in.
            check_choice("features", name, config.features.decided or {})
    print("competition=auto decided as follows. Any key can be overridden.", file=sys.stderr)
    print(*(f"  {line}" for line in config.summary()), sep="\n", file=sys.stderr)
    return config
