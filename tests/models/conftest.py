import pytest
from models.specimens import SPECIMENS


@pytest.fixture(params=SPECIMENS)
def specimen(request):
    return SPECIMENS[request.param]
