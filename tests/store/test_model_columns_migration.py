"""A data model that was stored without its id column and name pattern gets them back from its rows."""

import pytest

from formrelay.base.limits import Limits
from formrelay.formats.spreadsheets.data_model import read_data_model
from formrelay.store.migrations.versions import v4_kept_with_versions as migration

SITES = b"town,code,region\nKita,S1,North\nNorth Bay,S2,\nKita,S3,South\n"


@pytest.mark.parametrize("pattern", ["{code}", "{town}", "{town} ({region})", "Site {code}: {town}"])
def test_the_id_column_and_the_pattern_are_found_again(pattern):
    file = read_data_model(SITES, id_column="code", name_pattern=pattern, encoding=None, limits=Limits())
    columns, objects = list(file.columns), list(file.objects)
    assert (migration._id_column(columns, objects), migration._name_pattern(columns, objects)) == ("code", pattern)
