"""Small tables for the tests of reading, written with `/` between lines."""

import pytest

from dcm_studio.data import DataError, read


def table(text):
    return "\n".join(line.strip() for line in text.split(" / ")).encode()


def load(text, **options):
    return read(table(text), **options)


def refusal(source, **options):
    with pytest.raises(DataError) as caught:
        read(table(source) if isinstance(source, str) else source, **options)
    return caught.value


def events(data, *columns):
    """The rows as tuples, with None for NaN."""
    rows = data.rows[list(columns or ("TIME", "EVID", "AMT", "DV"))]
    return list(rows.astype(object).where(rows.notna(), None).itertuples(index=False, name=None))


def noticed(data, words):
    """The lines of the one notice that holds these words."""
    (notice,) = [notice for notice in data.audit.notices if words in notice.message]
    return list(notice.lines)
