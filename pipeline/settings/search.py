"""Searches over feature groups and over parameters."""

from dataclasses import dataclass


@dataclass
class Ablation:
    method: str = "drop"


@dataclass
class Tuning:
    method: str = "tpe"
