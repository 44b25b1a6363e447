import pytest

from tests.signatures.support import mixed_text
from tests.support.tokenizer import train_tokenizer


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs an NVIDIA GPU and CuPy")


@pytest.fixture(scope="session")
def tokenizer_file(tmp_path_factory):
    pytest.importorskip("tokenizers")
    return train_tokenizer(mixed_text(0, 300), tmp_path_factory.mktemp("tokenizer"))
