"""Tests of a config for leaks, drift and folds that flatter it. See docs/audit.md."""

from pipeline.audit.checks import leak_tests
from pipeline.audit.findings import Finding

__all__ = ["Finding", "leak_tests"]
