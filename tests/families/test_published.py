"""The default search against the values of R's packages and SciPy, in ../shared."""

import json

import pytest

import miscela

CASES = [
    ("lognormal_bilirubin", "file", "lognormal"),
    ("gamma_paulsen", "file", "gamma"),
    ("negative_binomial_lynx", "file", "negative_binomial"),
    ("zero_inflated_biochemists", "file", "zero_inflated_poisson"),
    ("censored_assay", "file", "lognormal"),
    ("censored_faithful", "file", "auto"),
    *(("survey_files_values", form, "auto") for form in ("file", "sav", "dta")),
]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("name", "form", "family"), CASES)
def test_the_default_search_reaches_the_reference(shared, name, form, family, seed):
    case = json.loads((shared / "reference/models.json").read_text())[name]
    found = miscela.fit(
        shared / "reference" / case[form],
        case["k"],
        family=family,
        seed=seed,
        columns=case["columns"],
    ).to_dict()
    assert found["log_likelihood"] == pytest.approx(case["loglik"], abs=0.01)
    assert (found["n_parameters"], found["n_rows"]) == (case["n_params"], case["n"])
    own = found.get("parameters", {}).get(case["columns"][0], {})
    for parameter in own.keys() & case["params"].keys():
        assert own[parameter] == pytest.approx(case["params"][parameter], rel=1e-2, abs=1e-3)
