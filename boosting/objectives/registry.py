"""The objectives by name, and their derivatives by a code that kernels can take."""

from boosting.jit.compiler import inline
from boosting.jit.switch import switch
from boosting.objectives import classification, ranking, regression
from boosting.objectives.objective import Objective

OBJECTIVES: dict[str, type[Objective]] = {
    each.name: each
    for module in (regression, classification, ranking)
    for each in vars(module).values()
    if isinstance(each, type) and issubclass(each, Objective) and "name" in vars(each)
}
DEFAULT_OBJECTIVES = {
    "binary": classification.BinaryLogistic.name,
    "multiclass": classification.Softmax.name,
    "regression": regression.SquaredError.name,
    "ranking": ranking.NDCG.name,
}

SOFTMAX, GIVEN = -1, -2  # Codes of derivatives that are not pointwise. The given ones come ready.
_FORMULAS = list(dict.fromkeys(each.derivatives for each in OBJECTIVES.values()))
_FORMULAS.remove(Objective.derivatives)
derivatives = inline(switch(_FORMULAS))  # (code, margin, y, setting, kink_width)


def code_of(objective: Objective) -> int:
    """Which derivatives a kernel is to use. Raises if the objective has none."""
    if objective.obj or objective.is_ranking:
        return GIVEN
    if objective.derivatives in _FORMULAS:
        return _FORMULAS.index(objective.derivatives)
    if not objective.is_multiclass:
        raise ValueError(f"objective={objective.name} defines no derivatives")
    return SOFTMAX
