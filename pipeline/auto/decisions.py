"""A config in the making: each decision with its reason, under the user's own settings."""

import re
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import yaml

from pipeline.data.column_names import words
from pipeline.settings.interpolation import as_text

SECTIONS = ["data_dir", "competition", "cv", "tables", "features", "gbt", "presets"]
_UNSET = object()
_WIDTH = 100
_SHOWN = 100  # characters of a value, in the printed list


@dataclass
class Draft:
    given: Mapping[str, Any]  # what the user set, nested as in the config
    decided: dict[str, Any] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)  # by dotted key
    notes: list[str] = field(default_factory=list)  # on what was left out

    def asked(self, key: str, default: Any = None) -> Any:
        """What the user set."""
        return _find(self.given, key, default)

    def is_given(self, key: str) -> bool:
        return self.asked(key, _UNSET) is not _UNSET

    def get(self, key: str, default: Any = None) -> Any:
        """What holds so far."""
        return _find(self.values, key, default)

    def decide(self, key: str, value: Any, why: str) -> Any:
        """Returns what holds, which is the user's value where there is one."""
        *sections, name = key.split(".")
        node = self.decided
        for section in sections:
            node = node.setdefault(section, {})
        node[name] = value
        is_kept = not self.is_given(key) or isinstance(self.asked(key), Mapping)
        self.reasons[key] = why if is_kept else "as given"
        return self.get(key)

    def forget(self, section: str) -> None:
        """Take back its decisions."""
        del self.decided[section]
        self.reasons = {k: why for k, why in self.reasons.items() if k.split(".")[0] != section}

    @property
    def values(self) -> dict[str, Any]:
        merged = _laid_over(self.decided, self.given)
        tables = merged.get("tables", {})
        merged["tables"] = {name: table for name, table in tables.items() if table is not None}
        return {name: merged[name] for name in SECTIONS if merged.get(name)}

    def summary(self) -> Iterator[str]:
        """A line for each decision."""
        for key, why in self.reasons.items():
            value = self.get(key)
            if value is not None and key.startswith(("tables.", "features.", "presets")):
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
        scheme, values["cv"] = values["cv"]["scheme"], dict(values["cv"])
        del values["cv"]["scheme"]
        lines += ["defaults:", *_comment(self.reasons["cv.scheme"], "  ")]
        lines.append(f"  - override /cv: {scheme}")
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


def is_named(name: str, *parts: str) -> bool:
    return any(word.startswith(parts) for word in words(name))


def step(name: str, args: dict[str, Any], **options: Any) -> dict[str, Any]:
    return {"step": name, **options, "args": args}


def _find(values: Any, key: str, default: Any) -> Any:
    for name in key.split("."):
        if not isinstance(values, Mapping) or name not in values:
            return default
        values = values[name]
    return values


def _laid_over(lower: Mapping[str, Any], upper: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(lower)
    for key, value in upper.items():
        both = isinstance(value, Mapping) and isinstance(lower.get(key), Mapping)
        merged[key] = _laid_over(lower[key], value) if both else value
    return merged


def _comment(text: str, indent: str) -> list[str]:
    plain = "".join(character if character.isprintable() else " " for character in text)
    start = f"{indent}# "
    return textwrap.wrap(plain, _WIDTH, initial_indent=start, subsequent_indent=start)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


# The config's reader takes 1e3 for a number, so such a name needs quotes.
_Dumper.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?[\d_.]+[eE][-+]?\d+$"), list("-+0123456789.")
)


def _dump(value: Any, flow: bool | None, width: int) -> str:
    options: dict[str, Any] = {"sort_keys": False, "allow_unicode": True, "width": width}
    return str(yaml.dump(value, Dumper=_Dumper, default_flow_style=flow, **options))
