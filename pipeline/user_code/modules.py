"""The user's own Python modules. Each command imports them afresh, as a new process would."""

import importlib
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from threading import RLock
from types import CodeType, ModuleType

ROOT = Path(__file__).parents[2]  # the folder that holds our packages
PACKAGES = ["boosting", "competitions", "conf", "features", "pipeline"]

_NOT_USERS = [Path(os.__file__).parent, *(ROOT / each for each in PACKAGES)]
_CLOCK_ERROR = 2  # seconds, between a file's times and that of the process

_lock = RLock()
_added_folders: list[str] = []  # to `sys.path`


@cache
def is_users_file(file: str) -> bool:
    return file.endswith(".py") and not _holds_libraries(Path(file).parent)


def users_modules() -> dict[str, ModuleType]:
    """Those that are loaded, but for the program itself."""
    files = {
        name: (module, file)
        for name, module in list(sys.modules.items())
        if isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str)
    }
    # A package with compiled parts cannot be imported twice, even from a checkout.
    endings = tuple(EXTENSION_SUFFIXES)
    compiled = {name.partition(".")[0] for name, (_, f) in files.items() if f.endswith(endings)}
    return {
        name: module
        for name, (module, file) in files.items()
        if is_users_file(file)
        and name.partition(".")[0] not in compiled
        and module is not sys.modules.get("__main__")
    }


@contextmanager
def fresh_modules() -> Iterator[None]:
    """For one command. A module may have read a file or the environment when it was imported."""
    with _lock:
        _forget({name: each for name, each in users_modules().items() if _is_ours_to_load(each)})
        sys.path[:] = [folder for folder in sys.path if folder not in _added_folders]
        _added_folders.clear()
    with _from_source():
        yield


@contextmanager
def current_modules() -> Iterator[None]:
    """Imports in here give what the files now hold."""
    with _lock, _from_source():
        modules = users_modules()
        edited = [each for each in modules.values() if _is_edited(each)]
        if not all(map(_is_ours_to_load, edited)):
            _forget(modules)  # Any of them may have taken names from an edited one.
        elif edited:
            _forget({name: each for name, each in modules.items() if _is_ours_to_load(each)})
        yield


def load_file(path: Path) -> ModuleType:
    # Named after its whole path, so that a user's features.py never collides with our package.
    name = str(path).replace(".", "_")
    if str(path.parent) not in sys.path:  # Last, so that its neighbours hide no package.
        sys.path.append(str(path.parent))
        _added_folders.append(str(path.parent))
    if name not in sys.modules:
        spec = spec_from_file_location(name, path, loader=(loader := _Loader(name, str(path))))
        assert spec is not None  # as for any given loader
        sys.modules[name] = module_from_spec(spec)
        try:
            loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


@cache
def _holds_libraries(folder: Path) -> bool:
    if folder in _NOT_USERS or folder.name in ("site-packages", "dist-packages"):
        return True
    if folder == folder.parent:
        return False
    # The second is what `pip install --target` leaves.
    return _holds_libraries(folder.parent) or (
        str(folder) in sys.path and any(folder.glob("*.dist-info"))
    )


class _Loader(SourceFileLoader):
    """Never from bytecode, which passes for current after an edit of one length in one second."""

    source = b""

    def get_code(self, fullname: str) -> CodeType:
        self.source = self.get_data(self.path)
        return compile(self.source, self.path, "exec", dont_inherit=True)


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if spec is not None and spec.origin is not None and is_users_file(spec.origin):
            spec.loader = _Loader(name, spec.origin) if os.path.isfile(spec.origin) else spec.loader
        return spec


@contextmanager
def _from_source() -> Iterator[None]:
    sys.meta_path.insert(sys.meta_path.index(PathFinder), finder := _Finder())
    try:
        yield
    finally:
        sys.meta_path.remove(finder)


def _is_ours_to_load(module: ModuleType) -> bool:
    """One that the user's program imported keeps the state that the program gave it."""
    return isinstance(getattr(module, "__loader__", None), _Loader)


def _is_edited(module: ModuleType) -> bool:
    path, loader = Path(str(module.__file__)), getattr(module, "__loader__", None)
    try:
        if isinstance(loader, _Loader):
            return loader.source != path.read_bytes()
        status = path.stat()
    except OSError:
        return isinstance(loader, _Loader)
    # A file that is moved into place keeps its old mtime.
    return max(status.st_mtime, status.st_ctime) > _process_start() - _CLOCK_ERROR


@cache
def _process_start() -> float:
    import psutil

    return float(psutil.Process().create_time())


def _forget(modules: dict[str, ModuleType]) -> None:
    for name, module in modules.items():
        sys.modules.pop(name, None)
        # Or `from package import module` would still find it.
        package, _, own = name.rpartition(".")
        if getattr(sys.modules.get(package), "__dict__", {}).get(own) is module:
            delattr(sys.modules[package], own)
    importlib.invalidate_caches()
