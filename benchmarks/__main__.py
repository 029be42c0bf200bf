"""python -m benchmarks fit --data FOLDER [CASE ...]"""

import argparse
from pathlib import Path

from benchmarks import end_to_end, memory, prediction, same_loss, training, variants
from benchmarks.cases import CASES

ON_CASES = {
    "fit": training.fit,
    "cv": training.cv,
    "memory": memory.memory,
    "predict": prediction.predict,
    "variants": variants.variants,
    "catboost": same_loss.catboost_race,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("benchmark", choices=[*ON_CASES, "startup", "otto", "competitions"])
    parser.add_argument("cases", nargs="*", help=f"default: all of {', '.join(CASES)}")
    parser.add_argument(
        "--data", type=Path, default=Path("data"), help="a folder for each data set"
    )
    given = parser.parse_intermixed_args()
    if given.benchmark == "competitions":
        end_to_end.shipped(given.data, given.cases)
    elif unknown := set(given.cases) - set(CASES):
        parser.error(f"unknown cases: {', '.join(unknown)}")
    elif given.benchmark == "startup":
        end_to_end.startup()
    elif given.benchmark == "otto":
        end_to_end.competition(given.data)
    else:
        names = given.cases or CASES
        ON_CASES[given.benchmark]((name, CASES[name].task(given.data)) for name in names)


main()
