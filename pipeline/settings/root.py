"""The top level of the config."""

from dataclasses import InitVar, dataclass, field

from features._core.threads import usable_threads
from pipeline.errors import UserError, check_choice
from pipeline.settings.blend import Blend
from pipeline.settings.competition import Competition
from pipeline.settings.executor import Execution
from pipeline.settings.features import (
    RAW_GROUP,
    RESERVED_TABLES,
    Step,
    StepConfig,
    Table,
    read_steps,
)
from pipeline.settings.models import ModelParams, ModelSettings, Preset, PresetChange
from pipeline.settings.search import Ablation, Discovery, Tuning
from pipeline.settings.unchecked import Unchecked
from pipeline.settings.validation import Validation

COMMANDS = ["run", "leaderboard", "ablate", "discover", "tune", "audit"]
COMMANDS += ["replay", "predict", "init"]

FeatureGroup = StepConfig | list[StepConfig]


@dataclass
class Settings:
    """A run's config, typed and checked. docs/pipeline.md explains each key."""

    competition: Competition
    cv: Validation
    blend: Blend
    command: str = "run"
    data: str = "real"
    data_dir: str | None = None
    output_dir: str | None = None
    runs_dir: str = "runs"
    cache_dir: str | None = None
    cache_gb: float = 10
    memory_gb: float | None = None
    run: str | None = None  # a stored run, for replay and predict
    seed: int = 0
    n_jobs: int = -1
    device: str = "auto"
    tables: dict[str, Table] = field(default_factory=dict)
    features: dict[str, Unchecked[FeatureGroup | None]] = field(default_factory=dict)
    without: list[str] = field(default_factory=list)
    without_columns: dict[str, list[str]] = field(default_factory=dict)  # by feature group
    optional: list[str] = field(default_factory=list)  # groups that a preset drops if they hurt
    preset: Preset = field(default_factory=Preset)
    presets: dict[str, Unchecked[PresetChange | None]] = field(default_factory=dict)
    model: dict[str, ModelSettings] = field(default_factory=dict)
    gbt: ModelParams = field(default_factory=dict)
    ablate: Ablation = field(default_factory=Ablation)
    discover: Discovery = field(default_factory=Discovery)
    tune: Tuning = field(default_factory=Tuning)
    executor: Execution = field(default_factory=Execution)
    # The YAML that competition=auto wrote. Not a field, as it is no part of the config.
    commented: InitVar[str | None] = None

    def __post_init__(self, commented: str | None) -> None:
        vars(self)["commented"] = commented  # where `dataclasses.replace` finds it
        check_choice("command", self.command, COMMANDS)
        check_choice("data", self.data, ["real", "synthetic"])
        check_choice("device", self.device, ["auto", "cpu", "cuda"])
        if self.is_synthetic and self.competition.synthetic is None:
            raise UserError(f"{self.competition.name} has no synthetic stand-in.", key="data")
        if not 0 <= self.seed < 2**32:
            raise UserError(f"must be between 0 and {2**32 - 1}, not {self.seed}.", key="seed")
        if self.n_jobs < 1 and self.n_jobs != -1:
            raise UserError(f"must be positive, or -1 for all, not {self.n_jobs}.", key="n_jobs")
        if self.memory_gb is not None and not self.memory_gb > 0:
            raise UserError(f"must be positive, not {self.memory_gb}.", key="memory_gb")
        if RAW_GROUP in self.features:
            raise UserError("that group is the table's own columns.", key=f"features.{RAW_GROUP}")
        for name in self.tables:
            if name in RESERVED_TABLES:
                raise UserError("that name is the main table's.", key=f"tables.{name}")
        for name in self.without:
            check_choice("without (a feature group)", name, [RAW_GROUP, *self.steps])
        for name in self.without_columns:
            check_choice("without_columns (a feature group)", name, [RAW_GROUP, *self.features])
        for name in self.optional:
            check_choice("optional (a feature group)", name, self.features)

    @property
    def commented_yaml(self) -> str | None:
        return vars(self)["commented"]

    @property
    def is_synthetic(self) -> bool:
        return self.data == "synthetic"

    @property
    def threads(self) -> int:
        return usable_threads(self.n_jobs)

    @property
    def search_work(self) -> float:
        """Of a `discover` step that states none."""
        return (self.presets.get(self.preset.name) or {}).get("search", self.preset.search)

    @property
    def steps(self) -> dict[str, list[Step]]:
        """Of each feature group."""
        given = {name: steps for name, steps in self.features.items() if steps}
        return {name: read_steps(f"features.{name}", steps) for name, steps in given.items()}

    @property
    def groups(self) -> list[str]:
        """The feature groups that models may use."""
        return [name for name in (RAW_GROUP, *self.steps) if name not in self.without]
