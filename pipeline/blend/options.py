"""The blend settings that apply to a run."""

from dataclasses import asdict, replace

from pipeline.blend.stack import read_levels
from pipeline.errors import UserError, check_choice
from pipeline.models.specs import preset_blend
from pipeline.settings import Settings
from pipeline.settings.blend import Blend


def checked_blend(settings: Settings) -> Blend:
    """The user's, over the preset's. It needs no data, so it can refuse before any training."""
    blend, task = _over_preset(settings), settings.competition.task
    if blend.calibrate == "platt" and task not in ("binary", "multiclass"):
        raise UserError(f"blend.calibrate=platt is for classification, not {task}.")
    if isinstance(blend.threshold, float) and task != "binary":
        raise UserError(f"blend.threshold={blend.threshold} is for a binary task, not {task}.")
    if blend.threshold == "fit" and task == "ranking":
        raise UserError("blend.threshold=fit is not for ranking.")
    if blend.clip == "target" and task != "regression":
        raise UserError(f"blend.clip=target is for regression, not {task}.")
    if task in ("binary", "multiclass") and isinstance(blend.clip, list):
        lowest, highest = blend.clip
        if lowest < 0 or highest > 1:
            raise UserError(f"blend.clip={blend.clip}: probabilities lie between 0 and 1.")
    read_levels(replace(settings, blend=blend))
    return blend


def _over_preset(settings: Settings) -> Blend:
    if settings.blend.method != "auto":
        return settings.blend
    preset, defaults = preset_blend(settings), asdict(Blend())
    for key in preset:
        check_choice("A key of the preset's blend", key, defaults)
    chosen = {key: value for key, value in asdict(settings.blend).items() if value != defaults[key]}
    return Blend(**{**preset, **chosen})
