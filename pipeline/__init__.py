"""From raw tables to a checked submission: `pipeline.run("otto", data_dir="data/otto")`."""

from pipeline.api import run
from pipeline.errors import UserError
from pipeline.user_code.declarations import reads

__all__ = ["UserError", "reads", "run"]
