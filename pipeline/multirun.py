"""The jobs of a `--multirun`. One that fails is reported at once, and the rest go on."""

import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from pipeline.errors import UserError


@dataclass
class Sweep:
    started: int = 0
    failed: list[str] = field(default_factory=list)

    @contextmanager
    def job(self, number: int, overrides: Iterable[str]) -> Iterator[None]:
        self.started += 1
        name = f"Job {number} ({' '.join(overrides)})"
        print(name, file=sys.stderr)
        try:
            yield
        except Exception as error:
            if not isinstance(error, UserError | OSError):
                traceback.print_exc()
            print(f"Job {number} failed: {error}", file=sys.stderr)
            self.failed.append(name)

    def check(self) -> None:
        if self.failed:
            heading = f"{len(self.failed)} of {self.started} jobs failed:"
            raise UserError("\n".join([heading, *self.failed]))
