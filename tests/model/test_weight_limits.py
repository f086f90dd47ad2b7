"""Each model names its own limit on the total weight, however far past it the weights are."""

import pytest

from evsolve.errors import LimitError
from evsolve.inference.evidence import read_evidence


@pytest.mark.parametrize("argument", ["sample_weight", "trials"])
@pytest.mark.parametrize(("model", "limit"), [("logit", "10"), ("probit", "08"), ("ordinal", "08")])
def test_heavy_weights_are_refused_with_the_limit_of_the_model(model, limit, argument):
    with pytest.raises(LimitError, match=rf"limit of 1e\+{limit}"):
        read_evidence([[0.0], [1.0]], [0, 1], model=model, **{argument: [1e11, 1e11]})
