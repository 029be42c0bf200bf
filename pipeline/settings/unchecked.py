"""Real types for the keys that OmegaConf cannot check, such as one that takes a name or a list.

Type checkers read `Unchecked[T]` as `T`. OmegaConf sees `Any`, so the key's own class checks it.
"""

from typing import TYPE_CHECKING, Annotated, Any, TypeVar

if TYPE_CHECKING:
    _T = TypeVar("_T")
    Unchecked = Annotated[_T, None]
else:

    class Unchecked:
        def __class_getitem__(cls, _):
            return Any
