"""Every test in this folder runs on both databases."""

import pytest

from spangate.store.postgres import PostgresDatabase
from spangate.store.sqlite import SqliteDatabase
from support.rig import Rig
from support.scenarios import POLICY


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    if request.param == "sqlite":
        opened = SqliteDatabase(tmp_path)
    else:
        opened = PostgresDatabase(request.getfixturevalue("postgres").database())
    yield opened
    opened.close()


@pytest.fixture
def rig(database):
    return Rig(database, POLICY)
