from contextlib import nullcontext
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers
from kernel_calls import standing_in, unlisted_calls, warm_up_keeps_up  # noqa: F401

from miscela.kernels.stand_ins import account

# Whatever the cache holds, tests run the compiled kernels, except within `standing_in`.
account.compile_from_now_on()

ROOT = Path(__file__).parents[1]

# No deadline, since the first example waits for a kernel to compile.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=30,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
# Hypothesis also draws the literals of whichever modules are loaded, and has no setting to stop it.
# A test would then get other examples in the suite than alone.
providers._get_local_constants = lambda: providers._local_constants


@pytest.fixture(params=[False, True], ids=["compiled", "stand-ins"])
def either_path(request):
    with standing_in() if request.param else nullcontext():
        yield


@pytest.fixture(scope="session")
def examples():
    return ROOT / "examples"


@pytest.fixture(scope="session")
def shared():
    """Reference data whose licences keep it out of the repository."""
    folder = ROOT.parent / "shared"
    if not (folder / "reference").is_dir():
        pytest.skip("the reference data (../shared) is not beside this checkout")
    return folder
