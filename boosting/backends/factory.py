"""Which back end trains, and whether it can."""

import logging
from collections.abc import Sequence

from boosting.backends.base import Backend
from boosting.backends.cluster import ClusterBackend
from boosting.backends.cpu import CpuBackend
from boosting.backends.gpu import GpuBackend
from boosting.cuda import require_gpu
from boosting.params import Params
from boosting.problem import Problem

_DEVICES: dict[str, type[Backend]] = {"auto": CpuBackend, "cpu": CpuBackend, "cuda": GpuBackend}


def check_backend(params: Params, is_distributed: bool = False) -> type[Backend]:
    """The back end for these settings. Any that it cannot train with are refused by name."""
    kind = ClusterBackend if is_distributed else _DEVICES[params.device]
    if lacking := [setting for setting, works in kind.supports(params).items() if not works]:
        settings = ", ".join(lacking)
        raise ValueError(f"{kind.name} cannot train with {settings}. Use {kind.fallback}.")
    if kind is GpuBackend:
        require_gpu()
    return kind


def make_backend(problems: Sequence[Problem]) -> Backend:
    """On this machine, for problems whose shared parameters have passed `check_backend`."""
    if problems[0].params.device == "auto":
        logging.getLogger("boosting").info("device=auto chose the CPU.")
    return _DEVICES[problems[0].params.device](problems)
