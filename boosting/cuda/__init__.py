"""The CUDA back end. See docs/gpu.md. This module alone can be imported without numba-cuda."""

from importlib.util import find_spec

from boosting.params import Params

MOST_DEPTH = 128  # Each level costs its launches, whether or not a tree gets that deep.


def check_device(params: Params) -> None:
    """Raise unless these parameters can train where `device` says."""
    if params.device != "cuda":
        return
    supported = {
        f"booster={params.booster}": params.grows_trees,
        f"tree_method={params.tree_method}": params.tree_method in ("hist", "auto"),
        f"grow_policy={params.grow_policy}": params.grow_policy == "depthwise",
        f"max_leaves={params.max_leaves}": not params.max_leaves,
        f"max_depth={params.max_depth} (the GPU takes 1 to {MOST_DEPTH})": (
            0 < params.max_depth <= MOST_DEPTH
        ),
        "a function as the objective": not params.obj,
    }
    if lacking := [setting for setting, works in supported.items() if not works]:
        raise ValueError(f"device=cuda cannot train with {', '.join(lacking)}. Use device=cpu.")
    require_gpu()


def require_gpu() -> None:
    if not find_spec("numba_cuda"):
        raise ValueError('device=cuda needs the CUDA extra: pip install "foldwise[cuda]"')
    from boosting.cuda.simt import cuda

    if not cuda.is_available():
        raise ValueError("device=cuda found no NVIDIA GPU with a working driver. Use device=cpu.")
