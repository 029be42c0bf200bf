"""Fork and join inside a kernel, in well under a microsecond.

The leader posts numbered tasks on a board, and everyone, the leader included, claims them one at a
time. Nobody waits for a thread that has not started a task, so a busy machine costs little.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types

from boosting.arrays import Array, aligned
from boosting.jit.compiler import call_helper, compile_helper, helper, inline, kernel
from boosting.jit.intrinsics import (
    atomic_add,
    atomic_read,
    atomic_replace,
    instruction,
    pause,
    pointer,
    yield_core,
)

# Places on the board. The three counters only ever grow; each has a cache line to itself.
_POSTED, _FUNCTION, _ARGUMENTS, _FIRST, _CLAIMED, _FINISHED, _DISMISSED = 0, 1, 2, 3, 8, 16, 24
_SPINS_BEFORE_NAP = 50_000
_SPINS_BEFORE_YIELD = 256
_NAP_SECONDS = 0.0005

_INT64 = ir.IntType(64)
_ENTRY = ir.FunctionType(ir.VoidType(), [_INT64] * 3)


class Team(NamedTuple):
    board: Array
    size: int
    leader: int  # The worker number of the thread that holds this value.


@contextmanager
def assemble(size: int) -> Iterator[Team]:
    """Keep `size - 1` threads ready to help whichever one thread calls kernels with the team."""
    board = aligned(32, np.int64, zeroed=True)
    dismissed = threading.Event()

    def assist(worker: int) -> None:
        while not dismissed.is_set():
            _serve(board, worker)
            dismissed.wait(_NAP_SECONDS)

    threads = [threading.Thread(target=assist, args=(n,), daemon=True) for n in range(1, size)]
    try:
        for thread in threads:
            thread.start()
        yield Team(board, size, 0)
    finally:
        board[_DISMISSED] = 1
        dismissed.set()
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join()


@inline
def alone(team: Team, worker: int) -> Team:
    """The team of one that a task uses for its own inner tasks."""
    return Team(team.board, 1, worker)


@inline
def is_dismissed(team: Team) -> bool:
    """True once nobody wants the result, as after Ctrl-C. Long kernels check it and return."""
    return bool(atomic_read(pointer(team.board, _DISMISSED)))


@inline
def wait_once(waits: int) -> int:
    """A turn of a waiting loop; returns `waits + 1`. The awaited thread may need this very core."""
    if waits % _SPINS_BEFORE_YIELD == _SPINS_BEFORE_YIELD - 1:
        yield_core()
    pause()
    return waits + 1


def was_dismissed(team: Team) -> bool:
    """`is_dismissed`, for Python."""
    return bool(team.board[_DISMISSED])


def tasks(function: Callable[..., None]) -> Any:
    """Turn `function(task, worker, *arguments)` into `run(team, count, arguments)`, for kernels."""

    @instruction
    def run(team: Any, count: Any, arguments: Any) -> Any:
        kinds = tuple(types.unliteral(kind) for kind in arguments)
        task = compile_helper(function, (types.int64, types.int64, *kinds), True)
        share = compile_helper(_share, (team, types.int64, types.int64, types.int64), False)

        def emit(context: Any, builder: Any, members: Any, number: Any, values: Any) -> None:
            entry = _entry_point(context, builder.module, task, values.type)
            stored = cgutils.alloca_once_value(builder, values)
            addresses = [builder.ptrtoint(address, _INT64) for address in (entry, stored)]
            number = context.cast(builder, number, count, types.int64)
            call_helper(context, builder, share, [members, number, *addresses])

        return types.none, emit

    return run


def _entry_point(context: Any, module: Any, task: Any, arguments: Any) -> Any:
    """A function of three integers that calls `task`, so that the board need know no types."""
    entry = cgutils.get_or_insert_function(module, _ENTRY, f"entry.{task.fndesc.mangled_name}")
    if entry.is_declaration:
        entry.linkage = "internal"
        builder = ir.IRBuilder(entry.append_basic_block())
        number, worker, address = entry.args
        stored = builder.load(builder.inttoptr(address, arguments.as_pointer()))
        call_helper(
            context, builder, task, [number, worker, *cgutils.unpack_tuple(builder, stored)]
        )
        builder.ret_void()
    return entry


@instruction
def _call(entry: Any, task: Any, worker: Any, arguments: Any) -> Any:
    def emit(_: Any, builder: Any, address: Any, *values: Any) -> None:
        builder.call(builder.inttoptr(address, _ENTRY.as_pointer()), values)

    return types.none, emit


@helper
def _run_one(board: Array, worker: int) -> bool:
    """Try to claim a task and run it. False if none is left."""
    ticket = atomic_read(pointer(board, _CLAIMED))
    if ticket >= atomic_read(pointer(board, _POSTED)):
        return False
    if atomic_replace(pointer(board, _CLAIMED), ticket, ticket + 1):
        _call(board[_FUNCTION], ticket - board[_FIRST], worker, board[_ARGUMENTS])
        atomic_add(pointer(board, _FINISHED), 1)
    return True


def _share(team: Team, count: int, entry: int, arguments: int) -> None:
    if team.size == 1 or count == 1:
        for task in range(count):
            _call(entry, task, team.leader, arguments)
        return
    board = team.board
    first = board[_POSTED]
    board[_FUNCTION], board[_ARGUMENTS], board[_FIRST] = entry, arguments, first
    atomic_add(pointer(board, _POSTED), count)
    while _run_one(board, team.leader):
        pass
    waits = 0
    while atomic_read(pointer(board, _FINISHED)) < first + count:
        waits = wait_once(waits)


@kernel
def _serve(board: Array, worker: int) -> None:
    idle = 0
    while idle < _SPINS_BEFORE_NAP and not atomic_read(pointer(board, _DISMISSED)):
        idle = 0 if _run_one(board, worker) else wait_once(idle)
