"""What the engine needs from Numba and LLVM: compilation, vectors and threads."""
