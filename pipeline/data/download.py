"""Fetches a competition's files from Kaggle, for a user who has an account there."""

from importlib.util import find_spec
from pathlib import Path

from pipeline.errors import UserError


def download(slug: str) -> Path:
    """The folder in kagglehub's cache that holds the files. `UserError` says why there is none."""
    if find_spec("kagglehub") is None:
        raise UserError("To download them automatically, run `pip install kagglehub`.")
    import kagglehub
    from kagglehub.exceptions import BackendError, DataCorruptionError, UnauthenticatedError

    try:
        # Without credentials kagglehub raises at once, having sent no request. It gets no
        # output_dir, since it refuses one that holds anything else.
        return Path(kagglehub.competition_download(slug))
    except UnauthenticatedError as error:
        raise UserError(
            "To download them automatically, set KAGGLE_API_TOKEN or save ~/.kaggle/kaggle.json."
        ) from error
    # The errors of `requests` are OSErrors; a damaged kaggle.json gives a ValueError.
    except (OSError, ValueError, BackendError, DataCorruptionError) as error:
        raise UserError(f"The download from Kaggle failed: {error}") from error
