"""Keeps a user's text from being read as an interpolation, such as `${seed}`."""

import re
from typing import Any


def as_text(value: Any) -> Any:
    """With every `${` escaped, since a stored config has been resolved once already."""
    if isinstance(value, dict):
        return {key: as_text(each) for key, each in value.items()}
    if isinstance(value, list):
        return [as_text(each) for each in value]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value
