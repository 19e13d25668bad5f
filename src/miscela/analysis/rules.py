"""Rules for an analysis's groups, from its sample of the rows."""

import numpy as np

from miscela import censoring
from miscela.fitting.rules import Examples, fit_rules
from miscela.models.rules import Rules
from miscela.report.describing import describing
from miscela.report.findings import Findings
from miscela.report.traits import most_telling, traits_of

_MOST_TRIED = 100


def rules_for(findings: Findings, most: int | None) -> Rules:
    model, (rows, weights, groups) = findings.model, findings.sample
    groups = model.predict(model._coded(rows)) if groups is None else groups
    weights = np.ones(len(rows)) if weights is None else weights
    examples = Examples(censoring.at_limits(np.asarray(rows, float)), groups + 1, weights)
    traits = describing(findings, traits_of(model)) or traits_of(model)
    tried = sorted({trait.position for trait in most_telling(traits, _MOST_TRIED)})
    rules = fit_rules(examples, model._schema, tried, findings.n_groups, most)
    return rules._named(findings.group_names)
