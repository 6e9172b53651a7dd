import pytest

from metaid.fragmenter.fit import fit_fragment_model
from tests.fragmenter.builders import amides


@pytest.fixture(scope="session")
def model():
    """Fitted to the amides whose two chains differ by an odd number of carbons."""
    return fit_fragment_model(*amides([(a, b) for a in range(1, 10) for b in range(1, 10) if (a + b) % 2]), epochs=40)
