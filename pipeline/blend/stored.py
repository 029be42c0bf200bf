"""Members from stored runs."""

from collections.abc import Mapping
from typing import Any

from pipeline.predictions import Predictions
from pipeline.settings import Settings


def stored_members(settings: Settings, manifest: Mapping[str, Any]) -> dict[str, Predictions]:
    return {}
