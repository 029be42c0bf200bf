"""Kernels for NVIDIA GPUs. Of its modules, only `availability` loads without numba-cuda."""

from boosting.cuda.availability import require_gpu

__all__ = ["require_gpu"]
