"""Where models are trained."""

from dataclasses import dataclass

from pipeline.errors import UserError, check_choice


@dataclass
class Execution:
    name: str = "local"
    address: str | None = None
    workers: int | None = None
    threads: int = 1
    timeout: float = 30
    trials: int = 1

    def __post_init__(self) -> None:
        check_choice("executor", self.name, ["local", "dask"])
        for key in ("workers", "threads", "timeout", "trials"):
            if (value := getattr(self, key)) is not None and not value > 0:
                raise UserError(f"must be more than 0, not {value}.", key=f"executor.{key}")
        if self.name == "local" and (self.address or self.workers):
            raise UserError("executor.address and executor.workers need executor=dask.")
