import gzip
import io
import math

import pytest
from warcio.archiveiterator import ArchiveIterator
from warcio.warcwriter import WARCWriter

from puffer_core.documents.files import Columns
from puffer_core.errors import InputError
from tests.documents.support import even, prose, read, rewrite, warc_record

INFO = warc_record(b"software: a crawler", "warcinfo")


def test_a_file_from_warcio_loads_again_in_warcio():
    texts, writer = prose(9), WARCWriter(file := io.BytesIO())
    writer.write_record(writer.create_warcinfo_record("a.warc.wet.gz", {"software": "a crawler"}))
    for row, text in enumerate(texts):
        body = text.encode()
        writer.write_record(
            writer.create_warc_record(f"urn:page:{row}", "conversion", io.BytesIO(body), len(body))
        )
    found = read(file.getvalue(), "a.warc.wet.gz", Columns(id="warc-target-uri"))
    assert (found.texts, found.ids) == (texts, [f"urn:page:{row}" for row in range(9)])

    output = rewrite(file.getvalue(), "a.warc.wet.gz", even)
    records = [
        (record.rec_type, record.raw_stream.read().decode()) for record in ArchiveIterator(io.BytesIO(output))
    ]
    assert records[0][0] == "warcinfo"
    assert records[1:] == [("conversion", text) for text in texts[::2]]
    assert gzip.decompress(rewrite(file.getvalue(), "a.wet.gz")) == gzip.decompress(file.getvalue())


def test_files_set_end_to_end_keep_every_warcinfo():
    data = (INFO + warc_record(b"a")) * 2
    assert read(data, "a.wet").texts == ["a", None, "a"]
    assert rewrite(data, "a.wet") == data
    with pytest.raises(InputError, match="does not start with one"):
        read(data.removeprefix(INFO), "a.wet")


def test_a_header_may_hold_the_quality():
    data = INFO + warc_record(b"a", Score="1.5e1") + warc_record(b"Score: 3\r\n")
    scores = read(data, "a.wet", Columns(quality="score")).scores
    assert scores[0] == 15
    assert math.isnan(scores[1])


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        (warc_record(b"\xff"), "is not valid UTF-8"),
        (warc_record(b"<html>", "response"), "is not a conversion record"),
        (warc_record(b"x", Score="high"), "holds no number in 'Score'"),
    ],
)
def test_a_bad_record_stops_the_read_or_is_set_aside(record, reason):
    data, columns = INFO + warc_record(b"a", Score=1) + record + warc_record(b"b"), Columns(quality="Score")
    with pytest.raises(InputError, match=f"'a.wet', record 3 {reason}"):
        read(data, "a.wet", columns)
    found = read(data, "a.wet", columns, quarantine=True)
    assert (found.texts, list(found.problems)) == (["a", None, "b"], [1])


def test_a_cut_anywhere_before_the_end_of_a_body_is_an_error():
    record = warc_record(b"some text")
    for size in range(1, len(record) - len(b"\r\n\r\n")):
        with pytest.raises(InputError, match="cut short"):
            read(INFO + record[:size], "a.wet", quarantine=True)


@pytest.mark.parametrize("unchanged", [b"", warc_record(b"b")])
def test_changed_line_endings_are_named(unchanged):
    with pytest.raises(InputError, match="CRLF"):
        read((INFO + warc_record(b"a")).replace(b"\r", b"") + unchanged, "a.wet")
