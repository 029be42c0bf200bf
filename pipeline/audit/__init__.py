"""Tests of a config for leaks, drift and folds that flatter it. See docs/audit.md."""

from pipeline.audit.checks import leak_tests

__all__ = ["leak_tests"]
