"""From a learner's name to the learner. Each is imported only when a model uses it."""

from importlib import import_module
from pkgutil import iter_modules

from pipeline.errors import check_choice
from pipeline.models import learners
from pipeline.models.learner import Learner


def learner_names() -> list[str]:
    return [module.name for module in iter_modules(learners.__path__)]


def find_learner(name: str) -> Learner:
    check_choice("learner", name, learner_names())
    kind: type[Learner] = import_module(f"{learners.__name__}.{name}").LEARNER
    return kind(name)
