"""The files of a folder, each read no further than a decision needs."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from pipeline.auto.inputs.subfolders import why_not_one_table
from pipeline.auto.keys import ConfigBuilder
from pipeline.data.column_names import has_word, is_name_among, is_named, name_key
from pipeline.data.out_of_core.budget import Budget
from pipeline.data.out_of_core.shards import table_reader
from pipeline.data.readers.auxiliary import word_name
from pipeline.data.readers.cells import Roles
from pipeline.data.readers.data_file import DataFile
from pipeline.data.readers.files import (
    find_file,
    find_table,
    how_to_unpack,
    listed_name,
    table_folders,
)
from pipeline.data.readers.read import list_files, read_cells, read_tables
from pipeline.errors import UserError, check_choice, listing
from pipeline.settings.reading import Reading

_PREVIEW_ROWS = 50_000
_PROSE = {"readme", "description", "license", "licence", "dictionary"}


class Preview(NamedTuple):
    start: pd.DataFrame  # its first rows, before their types are decided
    rows: int  # an estimate, for a large file


@dataclass
class Folder:
    location: Path
    config: ConfigBuilder
    files: dict[str, DataFile]  # A name that ends with a slash is that of a folder of files.
    _previews: dict[str, Preview] = field(default_factory=dict)

    @classmethod
    def of(cls, config: ConfigBuilder) -> "Folder":
        if not (given := config.data_dir.given):
            raise UserError("competition=auto needs data_dir=FOLDER, the competition's files.")
        location = Path(given).expanduser()
        if not location.exists():
            raise UserError(f"there is no {location}.", key="data_dir")
        files = {listed_name(file, location): file for file in list_files(location)}
        files = _with_folders(files, location, config.notes)
        files = {name: files[name] for name in sorted(files) if not has_word(name, _PROSE)}
        if not files:
            inner = sorted(path for path in location.glob("[!.]*") if path.is_dir())
            hint = f" Is it in {listing(inner, 3)}? Set data_dir to that." * bool(inner)
            hint = how_to_unpack(location) or hint
            raise UserError(f"{location} holds no table.{hint}", key="data_dir")
        return cls(location, config, files)

    @property
    def label(self) -> str:
        """The folder's name, fit to be that of a config."""
        name = self.location.resolve().name.removesuffix(".zip")
        name = re.sub(r"[^\w-]+", "_", name, flags=re.A).strip("_-")
        return name if name[:1].isalpha() and name != "auto" else f"data_{name}"

    def known_as(self, key: str, name: str) -> str:
        """The listed name of a file that the user named."""
        if (file := find_table(self.location, name)) is None:
            check_choice(f"{key} (a file of {self.location})", name, self.files)
            return name
        is_file = find_file(self.location, name) is not None
        listed = listed_name(file, self.location) if is_file else _folder_name(name, file.path)
        self.files.setdefault(listed, file)
        return listed

    def read(self, *names: str, as_text: Sequence[str] = ()) -> list[pd.DataFrame]:
        """Train, test or the sample, read as far as possible as the run will read them."""
        files = [self.files[name] for name in names]
        texts = self.config.competition.categorical.given or []
        read = partial(read_tables, files, options=self._options, is_read_again=True)
        with suppress(UserError):
            frames = read(Roles(as_text, texts))
            worded = [name for name in frames[0] if word_name(name) in frames[0]]
            if not any(is_name_among(name, self._likely_ids()) for name in worded):
                return frames
        # An id may be anything, such as 7 in one row and 7b in the next.
        return read(Roles([*as_text, *self._likely_ids()], texts))

    @property
    def _options(self) -> Reading:
        return Reading(**self.config.competition.read.given or {})

    def _likely_ids(self) -> list[str]:
        if given := self.config.competition.id.given:
            return [given]
        samples = [file for name, file in self.files.items() if is_named(name, "submi")]
        headers = [list(read_cells(file, Roles(), self._options).columns) for file in samples[:1]]
        return ["id", *(header[0] for header in headers)]

    @cached_property
    def budget(self) -> Budget:
        """Only to tell which tables are large, so nothing is put in its folder."""
        return Budget.given(self.config.memory_gb.given, Path())

    def preview(self, name: str) -> Preview:
        file, options = self.files[name], self._options
        if name not in self._previews:
            reader = table_reader(file, Roles(), options)
            if reader is not None and reader.size > self.budget.table:
                cells, rows = reader.start, reader.rows
            else:
                rows = len(cells := read_cells(file, Roles(), options))
            start = {n: values[:_PREVIEW_ROWS].to_pandas() for n, values in cells.columns.items()}
            self._previews[name] = Preview(pd.DataFrame(start), rows)
        return self._previews[name]

    def columns(self, name: str) -> set[str]:
        """Empty, for a file that cannot be read."""
        try:
            return set(map(name_key, self.preview(name).start.columns))
        except UserError:
            return set()


def _folder_name(given: str, folder: Path) -> str:
    return f"{Path(given).with_name(folder.name).as_posix()}/"


def _with_folders(
    files: dict[str, DataFile], location: Path, notes: list[str]
) -> dict[str, DataFile]:
    """A folder that is one table takes the place of the files in it."""
    inside = {
        folder: [name for name, file in files.items() if file.path.is_relative_to(folder)]
        for folder in table_folders(location)
    }
    # Those named like their folder, as train/train.csv is, are its table already.
    reasons = {
        folder: why_not_one_table(folder, bool(names))
        for folder, names in inside.items()
        if all(files[name].stem != DataFile(folder).stem for name in names)
    }
    chosen = [folder.name for folder, why in reasons.items() if why is None]
    # A test folder may hold a single file, in place of those that are hidden.
    twins = {re.sub("train(ing)?", "test", name.lower()) for name in chosen}
    for folder, names in inside.items():
        if folder.name in chosen or folder.name.lower() in twins:
            files = {name: file for name, file in files.items() if name not in names}
            files[f"{folder.name}/"] = DataFile(folder)
        elif not names:
            notes.append(f"Left out {folder.name}/: {reasons[folder]}")
    return files
