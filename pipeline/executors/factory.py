"""The executor that the settings ask for. Dask is imported only if it is."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from pipeline.errors import UserError
from pipeline.executors.local import LOCAL, Executor
from pipeline.settings import Settings


@contextmanager
def open_executor(settings: Settings) -> Iterator[Executor]:
    if settings.executor.name == "local":
        yield LOCAL
        return
    if find_spec("distributed") is None:
        raise UserError(
            'executor=dask needs an extra. In Foldwise\'s clone, run: pip install ".[dask]"'
        )
    from pipeline.executors.cluster import Remote, connect

    with connect(settings) as cluster:
        yield Remote(cluster, cluster.slots)
