"""A rule as an ONNX graph of standard operators, in float64."""

import json
from importlib.metadata import version

import onnx

from miscela.errors import InputError
from miscela.export.onnx.mixtures import bayes, nearest_centre
from miscela.export.onnx.projected import projected
from miscela.export.rules import BayesRule, NearestCentre, ProjectedRule, Rule


def to_onnx(rule: Rule) -> onnx.ModelProto:
    match rule:
        case NearestCentre():
            model = nearest_centre(rule)
        case BayesRule():
            model = bayes(rule)
        case ProjectedRule():
            model = projected(rule)
        case _:
            raise InputError("Rules cannot be exported to ONNX. Export them to SQL.")
    model.producer_version = version("miscela")
    onnx.helper.set_model_props(model, {"columns": json.dumps(rule.columns.names)})
    return model
