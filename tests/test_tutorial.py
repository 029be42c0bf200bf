import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd

ROOT = Path(__file__).parents[1]


def test_the_tutorial_runs_as_written(workdir):
    text = (ROOT / "docs" / "tutorial.md").read_text()
    aliases = (
        f'python() {{ "{sys.executable}" "$@"; }}; foldwise() {{ python "{ROOT}/run.py" "$@"; }}'
    )
    printed = ""
    for language, block in re.findall(r"```(sh|python|yaml)\n(.*?)```", text, re.DOTALL):
        if language == "sh":
            command = ["bash", "-ec", f"{aliases}\n{block}"]
            environment = os.environ | {"PYTHONPATH": str(ROOT)}
            done = subprocess.run(command, env=environment, capture_output=True, text=True)
            assert done.returncode == 0, block + done.stdout + done.stderr
            printed += done.stdout + done.stderr
        else:
            Path(re.search(r"^# (\S+)$", block, re.MULTILINE)[1]).write_text(block)
    assert "forward" in printed
    assert re.search(r"track_record .* (helps|hurts|noise)", printed)
    submission = pd.read_csv("final/submission.csv")
    assert submission["id"].equals(pd.read_csv("delays/sample_submission.csv")["id"])
    assert submission["late"].between(0, 1).all()
