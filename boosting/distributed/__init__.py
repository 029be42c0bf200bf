"""Boosting on rows that are spread over a Dask cluster. See docs/distributed-training.md."""

try:
    from boosting.distributed.prediction import predict_distributed
    from boosting.distributed.training import train_distributed
    from boosting.distributed.workers import WorkerLost
except ModuleNotFoundError as error:
    error.add_note('A cluster needs Dask: run pip install ".[dask]" in Foldwise\'s clone')
    raise

__all__ = ["WorkerLost", "predict_distributed", "train_distributed"]
