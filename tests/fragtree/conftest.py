import pytest

from metaid.data import MODEL
from metaid.store.trees import read_tree_model


@pytest.fixture(scope="session")
def tree_model():
    return read_tree_model(MODEL)
