"""Writes what `competition=auto` works out as a config of the user's own."""

from pathlib import Path

from pipeline.errors import UserError
from pipeline.report.terminal import show
from pipeline.settings import Settings

_EXAMPLE = """
# A step of your own is a function that returns new columns. Put this in steps.py:
#
#   import features
#
#   @features.rowwise
#   def ratio(table, top, bottom):
#       return (table[top] / table[bottom]).to_frame(f"{top}_per_{bottom}")
#
# and this under `features:`, with two of your columns:
#
#   mine:
#     step: steps.py:ratio
#     args: {top: price, bottom: area}
"""


def main(settings: Settings) -> Path:
    name = settings.competition.name
    if settings.commented_yaml is None:
        raise UserError("command=init needs data_dir=FOLDER, and no other competition.")
    if name == "auto" or not name.replace("-", "_").isidentifier():
        raise UserError(f"{name!r} cannot name a config. Set competition.name to a plain word.")
    path = Path("configs", "competition", f"{name}.yaml")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(settings.commented_yaml + _EXAMPLE)
    except FileExistsError as error:
        message = f"{path} exists, and is never overwritten. Remove it, or set competition.name."
        raise UserError(message) from error
    show(f"Wrote {path}. Edit it as you like, and run it from this folder with:")
    show(f"  foldwise competition={name}")
    return path
