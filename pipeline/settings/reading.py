"""What a file cannot say about itself."""

from dataclasses import dataclass, field


@dataclass
class Reading:
    missing: list[str] = field(default_factory=list)  # beside the usual markers
