"""Whether this machine can run the kernels."""

from importlib.util import find_spec


def require_gpu() -> None:
    if not find_spec("numba_cuda"):
        raise ValueError(
            'device=cuda needs the CUDA extra: run pip install ".[cuda]" in Foldwise\'s clone'
        )
    from boosting.cuda.simt import cuda

    if not cuda.is_available():
        raise ValueError("device=cuda found no NVIDIA GPU with a working driver. Use device=cpu.")
