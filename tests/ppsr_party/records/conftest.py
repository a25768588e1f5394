from io import StringIO
from itertools import count

import pytest
from django.core.management import call_command

from osn_provider.management.commands import export as provider_export
from osn_provider.management.commands import load as provider_load
from ppsr_party.records.files import read_folder
from recommender.management.commands import export as recommender_export
from recommender.management.commands import load as recommender_load
from recommender.tables import TABLES


@pytest.fixture
def folder(tmp_path):
    """Makes a new folder of files. `items` stands for items.csv, and `items_tsv` for items.tsv."""
    numbers = count()

    def make(**files):
        path = tmp_path / str(next(numbers))
        path.mkdir()
        for name, content in files.items():
            file = path / (name.replace("_", ".") if "_" in name else f"{name}.csv")
            file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return make


@pytest.fixture
def read(folder):
    """The rows of the last file given, as `load` would store them."""

    def run(options=None, **files):
        found = read_folder(folder(**files), TABLES, options)
        return found[list(files)[-1].partition("_")[0].lower()]

    return run


def _runner(recommender, provider):
    def run(path, *arguments, as_provider=False):
        out = StringIO()
        command = (provider if as_provider else recommender).Command()
        call_command(command, str(path), *arguments, stdout=out)
        return out.getvalue()

    return run


@pytest.fixture
def load(database):
    return _runner(recommender_load, provider_load)


@pytest.fixture
def export(database):
    return _runner(recommender_export, provider_export)


@pytest.fixture
def stored(database):
    def records(table):
        return list(table.records(table.select(table.matching({}))))

    return records
