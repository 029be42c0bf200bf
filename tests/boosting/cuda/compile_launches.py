"""python compile_launches.py LAUNCHES FOLDER [KERNEL ...]: compile what the simulator launched.

Numba's own dispatcher does it, for a stand-in device. The PTX of each kernel goes to FOLDER.
"""

import pickle
import sys
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

from numba.cuda import dispatcher
from numba.cuda.cudadrv import devices

from boosting.cuda.simt import exact_arithmetic

if __name__ == "__main__":
    gpu = SimpleNamespace(compute_capability=(6, 0))
    dispatcher.get_current_device = lambda: gpu
    devices.get_context = lambda: SimpleNamespace(device=gpu)
    dispatcher._Kernel.bind = lambda kernel: kernel._codelibrary.get_cubin()  # Assemble; not load.
    launches = pickle.loads(Path(sys.argv[1]).read_bytes())
    for number, ((module, name, _), arguments) in enumerate(launches.items()):
        if sys.argv[3:] and name not in sys.argv[3:]:
            continue
        kernel = getattr(import_module(module), name)._dispatcher
        with exact_arithmetic():
            library = kernel.compile(tuple(map(kernel.typeof_pyval, arguments)))._codelibrary
            for capability in (6, 0), (7, 5), (9, 0):
                path = Path(sys.argv[2], f"{name}.{number}.sm_{capability[0]}{capability[1]}.ptx")
                path.write_text(library.get_asm_str(capability))
