import pytest
from distributions.specimens import SPECIMENS


@pytest.fixture(params=SPECIMENS)
def specimen(request):
    return SPECIMENS[request.param]
