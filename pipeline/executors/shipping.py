"""Sending data and users' code to each worker once, so that a task need only name them.

They travel as worker plugins. The scheduler keeps those, and gives them to each worker that joins,
so they outlive any worker. Scattered data would not, and Dask drops its idle copies.
"""

import io
import sys
import tempfile
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from functools import cache, reduce
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from threading import Lock
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle
from distributed import Client, Scheduler, Worker, WorkerPlugin, get_worker

from pipeline.executors.local import ClusterError
from pipeline.featurize.blocks import Block, FeatureSet
from pipeline.featurize.dataset import Dataset
from pipeline.user_code.declarations import content_of, declared_inputs
from pipeline.user_code.modules import is_users_file, load_file, users_modules

_PREFIX = "foldwise"
_TRIES = 3


class Shipper:
    """For one thread at a time."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._sent: dict[Hashable, tuple[str, object]] = {}  # The value too, so no id is reused.
        self._inputs = cache(_inputs_here)

        def abandoned(dask_scheduler: Scheduler) -> list[str]:
            """What drivers that were killed have left behind."""
            names = (name.split("/") for name in dask_scheduler.worker_plugins)
            ours = (name for name in names if len(name) == 3 and name[0] == _PREFIX)
            return ["/".join(name) for name in ours if name[1] not in dask_scheduler.clients]

        self._remove(client.run_on_scheduler(abandoned))

    def pack(self, task: Callable[..., Any], arguments: tuple[Any, ...]) -> bytes:
        stand_in = self._stand_in

        class Pickler(cloudpickle.Pickler):
            def reducer_override(self, value: Any) -> Any:
                return stand_in(value) or super().reducer_override(value)

        Pickler(file := io.BytesIO()).dump((task, arguments))
        return file.getvalue()

    def recall(self) -> None:
        self._remove([name for name, _ in self._sent.values()])

    def _remove(self, names: list[str]) -> None:
        for name in names:
            # The scheduler forgets it first. A worker that is just joining or leaving may object.
            with suppress(KeyError, ValueError, OSError):
                self._client.unregister_worker_plugin(name)

    def _stand_in(self, value: object) -> tuple[object, ...] | None:
        if isinstance(value, Dataset):
            # Group by group, since models and ablations each use some of them.
            blocks = {
                group: self._send(id(block), block, _Data(Block(block.visible)))
                for group, block in value.features.blocks.items()
            }
            rest = (value.target, value.plan, value.scale, value.train_margin, value.test_margin)
            name = self._send(tuple(map(id, rest)), rest, _Data(rest))
            return _dataset, (blocks, value.features.n_train, name)
        if isinstance(value, FunctionType | type) and "<" not in value.__qualname__:
            module = sys.modules.get(value.__module__)
            if module is not None and _is_users(module):
                if module.__name__ not in self._sent:
                    self._send(module.__name__, None, _Code(module))
                code = self._sent[module.__name__][0]
                return _definition, (code, value.__qualname__, self._inputs(value))
        return None

    def _send(self, key: Hashable, value: object, plugin: WorkerPlugin) -> str:
        name = f"{_PREFIX}/{self._client.id}/{len(self._sent)}"
        for _ in range(_TRIES):
            if key not in self._sent:
                with suppress(OSError):  # A worker was lost on the way.
                    self._client.register_plugin(plugin, name)
                    self._sent[key] = name, value
        if key not in self._sent:
            raise ClusterError("executor: the connection kept breaking while data was sent.")
        return self._sent[key][0]


class _Data(WorkerPlugin):
    def __init__(self, value: Any) -> None:
        self.value = value


class _Code(WorkerPlugin):
    """A user's module, with the others that are loaded and those that it could import later."""

    def __init__(self, module: ModuleType) -> None:
        path, name = Path(str(module.__file__)), module.__name__
        self.name_to_import = name if _is_importable(name) else None
        depth = name.count(".") + (path.stem == "__init__") if self.name_to_import else 0
        root = path.parents[depth]
        self.main = path.relative_to(root).as_posix()
        files = {self.main: path} | {f.relative_to(root).as_posix(): f for f in _offered(root)}
        for other, loaded in users_modules().items():
            if _is_importable(other) and (file := Path(str(loaded.__file__))).is_file():
                ending = "/__init__.py" if file.stem == "__init__" else ".py"
                files.setdefault(other.replace(".", "/") + ending, file)
        self.files = {place: file.read_bytes() for place, file in files.items()}

    def setup(self, worker: Worker) -> None:
        self.folder = tempfile.TemporaryDirectory(dir=worker.local_directory)
        self.lock, self.loaded = Lock(), list[ModuleType]()
        self.inputs = cache(_inputs_here)
        for name, content in self.files.items():
            (path := Path(self.folder.name, name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        # First, or a copy that the worker happens to have would be used in place of the driver's.
        sys.path.insert(0, self.folder.name)

    def module(self) -> ModuleType:
        with self.lock:
            if not self.loaded and self.name_to_import:
                self.loaded.append(import_module(self.name_to_import))
            elif not self.loaded:
                self.loaded.append(load_file(Path(self.folder.name, self.main)))
        return self.loaded[0]

    def teardown(self, worker: Worker) -> None:
        """The next run may bring edited files of the same names."""
        sys.path.remove(self.folder.name)
        for name, module in list(sys.modules.items()):
            if str(getattr(module, "__dict__", {}).get("__file__")).startswith(self.folder.name):
                del sys.modules[name]
        self.folder.cleanup()


def _is_users(module: ModuleType) -> bool:
    """Those of `__main__` travel by value, as cloudpickle sends them."""
    return module.__name__ != "__main__" and is_users_file(getattr(module, "__file__", None) or "")


def _is_importable(name: str) -> bool:
    return all(map(str.isidentifier, name.split(".")))


def _offered(root: Path) -> Iterator[Path]:
    """The files of the modules and packages that an import on the driver would find in a folder."""
    for path in root.iterdir():
        if path.stem.isidentifier() and (path.suffix == ".py" or path.is_dir()):
            with suppress(ValueError):  # A loaded module may have no spec.
                spec = find_spec(path.stem)
                places = [spec.origin, *(spec.submodule_search_locations or [])] if spec else []
                if str(path) in places:
                    yield from filter(lambda file: is_users_file(str(file)), _sources(path))


def _sources(path: Path) -> Iterator[Path]:
    """Below the first level only packages are entered, since a folder of data may be vast."""
    if path.is_file():
        yield path
        return
    yield from path.glob("*.py")
    for inner in path.glob("*/__init__.py") if any(path.glob("*.py")) else ():
        yield from _sources(inner.parent)


def _dataset(blocks: dict[str, str], n_train: int, rest: str) -> Dataset:
    sent: dict[str, Any] = get_worker().plugins
    features = FeatureSet({group: sent[name].value for group, name in blocks.items()}, n_train)
    return Dataset(features, *sent[rest].value)


def _inputs_here(definition: Any) -> dict[str, str]:
    """The declared ones. A file that a worker lacks is a helper that travelled, or else fails."""
    return {
        name: content_of([name])
        for name in declared_inputs(definition) or []
        if name.startswith("$") or Path(name).expanduser().exists()
    }


def _definition(code: str, name: str, inputs: dict[str, str]) -> Any:
    plugins: dict[str, Any] = get_worker().plugins
    own = plugins[code]
    definition = reduce(getattr, name.split("."), own.module())
    # A result is cached under the driver's code and inputs, so the worker's must be the same.
    for other in [each for each in plugins.values() if isinstance(each, _Code)]:
        for file, content in own.files.items():
            module = file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
            if module in sys.modules and other.files.get(file, content) != content:
                raise ClusterError(
                    f"executor: another command on these workers has another {file}. "
                    "Wait until it ends, or rename the file."
                )
    if changed := [
        each for each, there in own.inputs(definition).items() if there != inputs.get(each)
    ]:
        raise ClusterError(f"executor: {name} reads {changed[0]}, which differs on the workers.")
    return definition
