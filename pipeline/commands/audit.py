"""Test a config for leaks, drift and folds that flatter it."""

from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from pipeline.audit.checks import audit
from pipeline.audit.findings import FAILED, PASSED, WARNING, Finding
from pipeline.errors import UserError, listing
from pipeline.progress import progress_bar
from pipeline.report.tables import Section, write_sections
from pipeline.report.terminal import show, show_table
from pipeline.settings import Settings
from pipeline.store import choose_output_dir, whole_folder


@dataclass(frozen=True)
class AuditResult:
    output_dir: Path
    table: pd.DataFrame = field(repr=False)
    findings: list[Finding] = field(repr=False)


def main(settings: Settings) -> AuditResult:
    """Raises `UserError` if a check failed, once the results are written."""
    folder = choose_output_dir(settings)
    with progress_bar() as bar:
        findings = audit(settings, announce=bar.start_stage)
    table = pd.DataFrame(findings).drop(columns="columns")
    counts = (f"{(table['status'] == s).sum()} {s}" for s in (PASSED, WARNING, FAILED))
    label = " (SYNTHETIC data)" if settings.is_synthetic else ""
    title = f"Audit of {settings.competition.name}{label}: {', '.join(counts)}"
    at_fault = [
        (finding.check, group, name)
        for finding in findings
        for group, names in finding.columns.items()
        for name in names
    ]
    sections = [Section("", table)]
    if at_fault:
        frame = pd.DataFrame(at_fault, columns=["check", "group", "column"])
        sections.append(Section("Columns", frame))
    with whole_folder(folder) as draft:
        write_sections(draft, "audit", title, sections, table)
    show_table(title, table.drop(columns="remedy"))
    for finding in findings:
        if finding.remedy:
            show(f"Remedy for {finding.check}: {finding.remedy}")
    show(f"Report: {folder / 'audit.html'}")
    if failed := [finding.check for finding in findings if finding.status == FAILED]:
        raise UserError(f"The audit failed: {listing(failed)}. See {folder / 'audit.html'}")
    return AuditResult(folder, table, findings)
