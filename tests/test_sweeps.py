import pytest

from tests.checks import BOUND
from tests.sweeps import FUNCTIONS, sweep


@pytest.mark.parametrize("dtype", BOUND)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_error_over_the_whole_range(secure, name, dtype):
    assert sweep(name, dtype)[0] <= BOUND[dtype]
