"""Which file is train, which is test, and which is the sample submission."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from pipeline.auto.draft import Draft, words
from pipeline.errors import UserError, listing
from pipeline.load import FILE_COLUMN
from pipeline.reading import DataFile, Roles, find_file, list_files, name_key, read_tables, respell
from pipeline.reading.formats import read_cells
from pipeline.settings.reading import Reading
from pipeline.tables import Tables

_FILES = "competition.files"
_PROSE = {"readme", "description", "license", "licence", "dictionary"}


@dataclass
class Folder:
    location: Path
    draft: Draft
    files: dict[str, DataFile]
    _read: dict[tuple[str, ...], list[pd.DataFrame]] = field(default_factory=dict)

    @classmethod
    def of(cls, draft: Draft) -> "Folder":
        if not draft.asked("data_dir"):
            raise UserError("competition=auto needs data_dir=FOLDER, the competition's files.")
        location = Path(draft.asked("data_dir")).expanduser()
        if not location.exists():
            raise UserError(f"data_dir: there is no {location}.")
        files = {_plain_name(file): file for file in list_files(location)}
        files = {name: files[name] for name in sorted(files) if not _PROSE & set(words(name))}
        if not files:
            raise UserError(f"data_dir: {location} holds no table.")
        return cls(location, draft, files)

    @property
    def label(self) -> str:
        """The folder's name, fit to be that of a config."""
        name = re.sub(
            r"[^\w-]+", "_", self.location.resolve().name.removesuffix(".zip"), flags=re.A
        )
        name = name.strip("_-")
        return name if name[:1].isalpha() and name != "auto" else f"data_{name}"

    def known_as(self, key: str, name: str) -> str:
        """The listed name of a file that the user named."""
        if (file := find_file(self.location, name)) is None:
            raise UserError(f"{key}: {self.location} has no {name!r}, only {listing(self.files)}.")
        self.files.setdefault(_plain_name(file), file)
        return _plain_name(file)

    def main(self, *names: str) -> list[pd.DataFrame]:
        """Train, test or the sample, read as far as possible as the run will read them."""
        if names not in self._read:
            self._read[names] = self.with_text([], *names)
        return self._read[names]

    def with_text(self, columns: list[str], *names: str) -> list[pd.DataFrame]:
        """With these columns exactly as written."""
        files, asked = [self.files[name] for name in names], self.draft.asked
        labels = asked("competition.categorical") or []
        try:
            return read_tables(files, Roles(columns, labels), self._options)
        except UserError:  # An id may be anything, such as 7 in one row and 7b in the next.
            ids = [asked("competition.id")] if asked("competition.id") else self._likely_ids()
            return read_tables(files, Roles([*columns, *ids], labels), self._options)

    @property
    def _options(self) -> Reading:
        return Reading(**self.draft.asked("competition.read", {}))

    def _likely_ids(self) -> list[str]:
        samples = [file for name, file in self.files.items() if _is_named(name, "submi")]
        headers = [list(read_cells(file, Roles(), self._options).columns) for file in samples[:1]]
        return ["id", *(header[0] for header in headers)]

    def columns(self, name: str) -> set[str]:
        """None, for a file that cannot be read."""
        try:
            return set(map(name_key, self.main(name)[0].columns))
        except UserError:
            return set()


def choose_files(folder: Folder) -> tuple[Tables, list[str]]:
    """The main tables, and the names of the other files."""
    draft, chosen = folder.draft, {}
    for role in ("train", "test", "sample"):
        if draft.is_given(key := f"{_FILES}.{role}"):
            given = draft.asked(key) or []
            given = given if isinstance(given, list) else [given]
            chosen[role] = [folder.known_as(key, str(name)) for name in given]
    rest = [name for name in folder.files if not any(name in each for each in chosen.values())]
    if chosen.get("test") == []:
        chosen["sample"] = []
    samples = [name for name in rest if _is_named(name, "sample", "submission", "submit")]
    rest = [name for name in rest if name not in samples]

    why = "by its name"
    if not (train := chosen.get("train")):
        train, why = _train(folder, rest, chosen.get("sample", samples))
    draft.decide(f"{_FILES}.train", train[0], why)
    rest = [name for name in rest if name not in train]
    test, why = (chosen["test"], "") if "test" in chosen else _test(folder, rest, train[0])
    frames = folder.main(*train, *test)
    size = len(frames[-1]) if test else None
    sample = chosen["sample"] if "sample" in chosen else _sample(folder, samples, size)
    if sample and not test:
        why = "there is no test file, so the sample's ids say what to predict"
    draft.decide(f"{_FILES}.test", next(iter(test + sample), None), why)
    why = "it gives the submission's layout" if sample else "no file is named as one"
    draft.decide(f"{_FILES}.sample", next(iter(sample), None), why)

    parts = frames[: len(train)]
    if isinstance(draft.get(f"{_FILES}.train"), list):
        parts = [p.assign(**{FILE_COLUMN: name}) for p, name in zip(parts, train, strict=True)]
    table = pd.concat(parts, ignore_index=True)
    layout = _with_flags_as_words(folder, sample[0]) if sample else None
    rows = frames[-1] if test else table.iloc[:0] if layout is None else layout
    others = [name for name in folder.files if name not in (*train, *test, *sample)]
    return Tables(table, respell(rows, table.columns), layout), others


def _with_flags_as_words(folder: Folder, name: str) -> pd.DataFrame:
    """A sample of False asks for labels, where one of 0.0 does not."""
    sample = folder.main(name)[0]
    last = sample.columns[-1]
    if sample[last].dtype.kind == "f" and sample[last].isin([0, 1]).all():
        written = folder.with_text([last], name)[0][last]
        if written.str.isalpha().all():
            return sample.assign(**{last: written})
    return sample


def _plain_name(file: DataFile) -> str:
    name = Path(file.member).name if file.member else file.path.name
    return name.removesuffix(".gz").removesuffix(".zip")


def _is_named(name: str, *parts: str) -> bool:
    return any(word.startswith(parts) for word in words(name))


def _train(folder: Folder, names: list[str], samples: list[str]) -> tuple[list[str], str]:
    named = [name for name in names if _is_named(name, "train")]
    if len(named or names) == 1:
        return named or names, "by its name" if named else "the only table"
    if plain := [name for name in named if words(name)[:-1] == ["train"]]:
        return plain[:1], "by its name"
    target = folder.draft.asked("competition.target")
    wanted = {name_key(target)} if target else set()
    if samples and not wanted:
        wanted = set(map(name_key, folder.main(samples[0])[0].columns[1:]))
    if len(holders := [name for name in named or names if wanted & folder.columns(name)]) == 1:
        return holders, "the only table with the target"
    raise UserError(f"Cannot tell which of {listing(named or names)} is train. Set {_FILES}.train.")


def _test(folder: Folder, names: list[str], train: str) -> tuple[list[str], str]:
    named = [name for name in names if _is_named(name, "test")]
    twins = [name for name in named if name.lower().replace("test", "train") == train.lower()]
    if len(twins or named) == 1:
        return twins or named, "by its name"
    columns = folder.columns(train)
    alike = [
        name
        for name in named or names
        if len(folder.columns(name) & columns) > len(columns) / 2
        and len(folder.columns(name) - columns) <= 1
        and columns - folder.columns(name)
    ]
    if len(alike) > 1 or (named and not alike):
        raise UserError(
            f"Cannot tell which of {listing(alike or named)} is test. Set {_FILES}.test."
        )
    return alike, "it has train's columns without the target" if alike else "there is none"


def _sample(folder: Folder, names: list[str], size: int | None) -> list[str]:
    """Old submissions share the sample's layout, so any of them will do where it is gone."""
    named = [name for name in names if _is_named(name, "submi")]
    # A file that is only called "samples" may be a side table.
    named = named or [n for n in names if folder.columns(n) and len(folder.main(n)[0]) == size]
    named = [name for name in named if _is_named(name, "sample", "example", "format")] or named
    if len({frozenset(folder.columns(name)) for name in named}) > 1:
        raise UserError(
            f"Cannot tell which of {listing(named)} is the sample submission. Set {_FILES}.sample."
        )
    return named[:1]
