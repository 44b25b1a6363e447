from contextlib import suppress

import pytest

from puffer_core.airflow.config import Config, CorpusConfig, load_config
from puffer_core.documents.columns import Columns
from puffer_core.options import IngestOptions, parse_size


@pytest.mark.parametrize(
    ("configured", "given", "wanted"),
    [
        ('"body"', None, "body"),
        ('["a", "b"]', None, ("a", "b")),
        ('["a", "b"]', [""], ("a", "b")),
        ('["a", "b"]', "body", "body"),
        ('"body"', ["b", "", "a"], ("b", "a")),
    ],
)
def test_text_column_is_a_name_or_a_list_in_the_form_and_the_config_file(
    own_home, tmp_path, configured, given, wanted
):
    forms = pytest.importorskip("puffer_core.airflow.forms")
    path = tmp_path / "puffer.toml"
    path.write_text(f'[corpora.web]\nurl = "web"\nlanding = "in"\noptions = {{ text_column = {configured} }}')
    config = load_config(path)
    params = {"release": "r", "text_column": forms.form(config, IngestOptions)["text_column"].resolve(given)}

    options = IngestOptions(**forms.keywords_from_form(IngestOptions, params, config.corpus("web")))

    assert Columns.from_options(options).text == wanted


@pytest.mark.parametrize(
    "size", ["512MB", "2 gb", " 1.5GiB ", "40000000", "1T", "lots", "2 GB!", "-1GB", "1.GB", "2iB"]
)
def test_the_form_takes_the_sizes_that_the_options_take(own_home, size):
    forms = pytest.importorskip("puffer_core.airflow.forms")
    field = forms.form(Config(corpora={"web": CorpusConfig(url="web")}), IngestOptions)["memory"]

    def is_taken(take):
        with suppress(ValueError):
            return bool(take(size))
        return False

    assert is_taken(field.resolve) == is_taken(parse_size)
