"""A config in the making: each decision with its reason, under the user's own settings."""

import re
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import MISSING, dataclass, field, fields, is_dataclass
from functools import partial
from typing import Any

import yaml

from pipeline.settings.interpolation import as_text

_SECTIONS = ["data_dir", "competition", "cv", "tables", "features", "optional", "gbt", "presets"]
_WIDTH = 100
_SHOWN = 100  # characters of a value, in the printed list


@dataclass
class Decisions:
    """Nested as in the config, under dotted keys. `ConfigBuilder` gives those their types."""

    given: Mapping[str, object]  # by the user
    decided: dict[str, Any] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # on what was left out

    def value(self, key: str) -> Any:
        """What holds so far."""
        decided = plain(find(self.decided, key))
        return _laid_over(decided, find(self.given, key, decided))

    def decide(self, key: str, value: object, why: str) -> None:
        *sections, name = key.split(".")
        node = self.decided
        for section in sections:
            node = node.setdefault(section, {})
        node[name] = value
        is_kept = isinstance(find(self.given, key, {}), Mapping)
        self.reasons[key] = why if is_kept else "as given"

    def forget(self, section: str) -> None:
        """Take back its decisions."""
        del self.decided[section]
        self.reasons = {k: why for k, why in self.reasons.items() if k.split(".")[0] != section}

    @property
    def values(self) -> dict[str, Any]:
        """The whole config, in plain lists and dictionaries."""
        merged = {name: self.value(name) for name in _SECTIONS}
        tables = merged["tables"] or {}
        merged["tables"] = {name: table for name, table in tables.items() if table is not None}
        return {name: section for name, section in merged.items() if section}

    def summary(self) -> Iterator[str]:
        """A line for each decision."""
        values = self.values
        for key, why in self.reasons.items():
            value = find(values, key)
            if value is not None and key.startswith(("tables.", "features.", "optional")):
                yield f"{key}: {why}"
            else:
                text = _dump([value], flow=True, width=10**6).strip()[1:-1]
                yield f"{key}={text[:_SHOWN]}{' ...' * (len(text) > _SHOWN)}: {why}"
        yield from self.notes

    def to_yaml(self) -> str:
        """An ordinary competition file, with each reason as a comment."""
        values = self.values
        lines = ["# @package _global_", "# Worked out by competition=auto. Edit it freely."]
        lines += [line for note in self.notes for line in _comment(note, "")]
        # As a choice of the group, so that `cv=` on the command line can replace it.
        lines += ["defaults:", *_comment(self.reasons["cv.scheme"], "  ")]
        lines.append(f"  - override /cv: {values['cv'].pop('scheme')}")
        for name, value in values.items():
            if value:
                lines += ["", *self._lines(name, name, value, "")]
        return "\n".join(lines) + "\n"

    def _lines(self, key: str, name: str, value: Any, indent: str) -> Iterator[str]:
        yield from _comment(self.reasons.get(key, ""), indent)
        if isinstance(value, Mapping) and any(k.startswith(f"{key}.") for k in self.reasons):
            yield f"{indent}{name}:"
            for inner, part in value.items():
                yield from self._lines(f"{key}.{inner}", inner, part, indent + "  ")
        else:
            flow = None if isinstance(value, Mapping | list) else False
            text = _dump({name: as_text(value)}, flow, _WIDTH - len(indent))
            yield textwrap.indent(text, indent).rstrip("\n")


def find(values: Any, key: str, default: object = None) -> Any:
    for name in key.split("."):
        if not isinstance(values, Mapping) or name not in values:
            return default
        values = values[name]
    return values


def plain(value: Any) -> Any:
    """Of a dataclass, only the fields that differ from their defaults."""
    if is_dataclass(value):
        defaults = {
            f.name: f.default if f.default_factory is MISSING else f.default_factory()
            for f in fields(value)
        }
        names = sorted(defaults, key=lambda name: name == "args")  # The longest goes last.
        value = {n: getattr(value, n) for n in names if getattr(value, n) != defaults[n]}
    if isinstance(value, Mapping):
        return {name: plain(each) for name, each in value.items()}
    return list(map(plain, value)) if isinstance(value, list) else value


def _laid_over(lower: object, upper: object) -> object:
    if not (isinstance(lower, Mapping) and isinstance(upper, Mapping)):
        return upper
    return {**lower, **{key: _laid_over(lower.get(key), each) for key, each in upper.items()}}


def _comment(text: str, indent: str) -> list[str]:
    text = "".join(character if character.isprintable() else " " for character in text)
    start = f"{indent}# "
    return textwrap.wrap(text, _WIDTH, initial_indent=start, subsequent_indent=start)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def _represent_mapping(dumper: _Dumper, mapping: dict[str, Any]) -> yaml.Node:
    """A step or a table runs on within its lines, but each SQL expression gets one of its own."""
    is_step = "step" in mapping and mapping["step"] != "derive"
    is_table = "file" in mapping and not {"steps", "columns"} & set(mapping)
    return dumper.represent_mapping("tag:yaml.org,2002:map", mapping, is_step or is_table or None)


_Dumper.add_representer(dict, _represent_mapping)
# The config's reader takes 1e3 for a number, so such a name needs quotes.
_Dumper.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?[\d_.]+[eE][-+]?\d+$"), list("-+0123456789.")
)


def _dump(value: object, flow: bool | None, width: int) -> str:
    dump = partial(yaml.dump, Dumper=_Dumper, sort_keys=False, allow_unicode=True)
    return str(dump(value, default_flow_style=flow, width=width))
