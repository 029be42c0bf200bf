"""Whether validation rows stand to their training rows as test stands to train."""

from pipeline.audit.findings import PASSED, SKIPPED, WARNING, Finding
from pipeline.experiment import Experiment


def fold_checks(experiment: Experiment) -> list[Finding]:
    """The measurements that choose folds, and that every run checks its own by."""
    copies = Finding("duplicates", PASSED, "Validation rows have no more copies than test rows.")
    scheme = Finding("fold scheme", PASSED, "Validation rows are as new as test's.")
    if not len(experiment.tables.test):
        copies = copies._replace(cause="Validation rows have no more copies than chance gives.")
        scheme = Finding("fold scheme", SKIPPED, "There is no test to compare with.")
    found = {each.is_of_copies: each for each in experiment.mismatches}
    return [
        finding
        if (mismatch := found.get(finding is copies)) is None
        else Finding(finding.check, WARNING, mismatch.cause, mismatch.remedy)
        for finding in (copies, scheme)
    ]
