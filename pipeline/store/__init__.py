"""The run folder. It appears whole or not at all, and is never overwritten."""

from pipeline.store.folders import choose_output_dir, whole_folder
from pipeline.store.reading import StoredRun, find_runs, open_run
from pipeline.store.writing import RunResult, save_run, write_submission

__all__ = [
    "RunResult",
    "StoredRun",
    "choose_output_dir",
    "find_runs",
    "open_run",
    "save_run",
    "whole_folder",
    "write_submission",
]
