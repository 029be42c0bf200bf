"""The load stage: the competition's tables, from its files or from its own function."""

import logging
from pathlib import Path

from joblib import Parallel, delayed

from pipeline.columns import respell
from pipeline.download import download
from pipeline.errors import UserError
from pipeline.functions import find_function
from pipeline.reading import read_table
from pipeline.settings import Competition, Settings
from pipeline.sources import Source, find_source
from pipeline.tables import Tables, check_tables

logger = logging.getLogger(__name__)


def load_tables(settings: Settings) -> Tables:
    competition = settings.competition
    key = "synthetic" if settings.is_synthetic else "loader"
    if function := getattr(competition, key):
        if settings.data_dir is not None:
            logger.warning("data_dir is not used: the tables come from %s.", function)
        tables = find_function(f"competition.{key}", function)()
    else:
        location = Path(settings.data_dir or Path("data", competition.name)).expanduser()
        tables = _read_files(_locate_files(location, competition), competition, settings.n_jobs)
    check_tables(tables, competition)
    return tables


def _locate_files(location: Path, competition: Competition) -> list[Source]:
    """Train, test and, if the competition has one, the sample. All come from one place."""
    files = competition.files
    names = [name for name in (files.train, files.test, files.sample) if name is not None]
    found = {name: find_source(location, name) for name in names}
    advice = []
    # A user who has some of the files means to use them, so only an empty place is made up for.
    if competition.kaggle and not any(found.values()):
        try:
            downloaded = download(competition.kaggle)
        except UserError as error:
            advice.append(str(error))
        else:
            logger.warning("%s has no data; using Kaggle's files in %s.", location, downloaded)
            location = downloaded
            found = {name: find_source(location, name) for name in names}
    if missing := [name for name, source in found.items() if source is None]:
        raise UserError(_where_files_go(missing, location, competition, advice))
    return [source for source in found.values() if source is not None]


def _where_files_go(
    missing: list[str], location: Path, competition: Competition, advice: list[str]
) -> str:
    lines = [
        f"{competition.name} needs {', '.join(missing)} in {location.absolute()}",
        "Put them there (plain, .gz, .zip, or all in one zip), or set data_dir=FOLDER.",
    ]
    if competition.kaggle:
        lines.append(f"They are at https://www.kaggle.com/competitions/{competition.kaggle}/data")
    lines += advice
    if competition.synthetic:
        lines.append(f"For a generated stand-in: competition={competition.name} data=synthetic")
    return "\n".join(lines)


def _read_files(sources: list[Source], competition: Competition, n_jobs: int) -> Tables:
    keys = [competition.id, competition.target]
    # Threads suffice: decompressing and parsing both release the GIL.
    train, test, *sample = Parallel(n_jobs, prefer="threads")(
        delayed(read_table)(source, competition) for source in sources
    )
    train = respell(train, [*keys, *(name for _, name in competition.train_columns)])
    return Tables(train, respell(test, [*train.columns, *keys]), sample[0] if sample else None)
