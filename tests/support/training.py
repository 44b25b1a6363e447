"""Oracles for what a corpus hands to training. They read only the files that a user would."""

from collections import Counter

import fsspec
import pyarrow.parquet as pq

from tests.support.oracle import excluded_ids, expected_removals, in_order, published, rows_in


def contents(urls, options=None):
    """{url: bytes}"""
    return {url: fsspec.url_to_fs(url, **(options or {}))[0].cat_file(url) for url in urls}


def rows_under(folder):
    return [
        row for path in sorted(folder.rglob("*.parquet")) for row in pq.ParquetFile(path).read().to_pylist()
    ]


def live_ids(corpus, options=None):
    """{(release, file): the ids that it publishes}"""
    files = published(corpus.url, options).items()
    return {
        tuple(path.split("/", 1)): [id for id, _ in rows_in(data)]
        for path, data in files
        if not path.endswith("_SUCCESS")
    }


def assert_changes_lead_to_the_live_corpus(corpus, snapshot, then, output, options=None):
    """`then` is what `live_ids` gave when the snapshot was taken."""
    report, now = corpus.changes(since=snapshot, output=output), live_ids(corpus, options)
    by_files = {name: ids for name, ids in then.items() if ids}
    for file in report.gone:
        del by_files[file.release, file.file]
    for file in (*report.new, *report.changed):
        by_files[file.release, file.file] = [id for id, _ in rows_in(*contents([file.url], options).values())]
    assert {name: ids for name, ids in by_files.items() if ids} == {
        name: ids for name, ids in now.items() if ids
    }

    documents, listed = {(*name, id) for name, ids in then.items() for id in ids}, rows_under(output)
    for row in listed:
        if row["change"] == "went":
            documents.remove((row["release"], row["file"], row["id"]))
    for row in listed:
        if row["change"] == "came":
            documents.add((row["release"], row["file"], row["id"]))
            assert now[row["release"], row["file"]][row["published_row"]] == row["id"]
    assert documents == {(*name, id) for name, ids in now.items() for id in ids}
    assert Counter(report.documents) == Counter(row["why"] for row in listed)
    return report


def expected_labels(status, releases, exclusions=()):
    releases = in_order(releases, status.newest_wins)
    removals = {
        (name, row["file"], row["row"]): row
        for name, rows in expected_removals(status.rule, releases).items()
        for row in rows
    }
    ids = {
        (release.name, path, at): row["id"]
        for release in releases
        for path, rows in release.files.items()
        for at, row in enumerate(rows)
    }

    def kept_copy(place):
        while removal := removals.get(place):
            place = removal["match_release"], removal["match_file"], removal["match_row"]
        return place

    caught, copies = excluded_ids(status, releases, exclusions), Counter(map(kept_copy, ids))
    publishes, written, labels = {r.name: r.publishes for r in releases}, Counter(), []
    blocked = {release.name for release in status.releases if release.blocked}
    for place in sorted(ids):
        is_out = (place[0], ids[place]) in caught or place[0] in blocked
        fate = removals[place]["stage"] if place in removals else "excluded" if is_out else "kept"
        is_published, kept = fate == "kept" and publishes[place[0]], kept_copy(place)
        label = dict(zip(("release", "file", "row", "id"), (*place, ids[place]), strict=True))
        label |= {"fate": fate, "published_row": written[place[:2]] if is_published else None}
        label |= dict(
            zip(("kept_release", "kept_file", "kept_row", "kept_id"), (*kept, ids[kept]), strict=True)
        )
        labels.append(label | {"copies": copies[kept]})
        written[place[:2]] += is_published
    return labels


def assert_labels_match(corpus, releases, output, exclusions=(), **options):
    expected, report = (
        expected_labels(corpus.status(), releases, exclusions),
        corpus.labels(output=output, **options),
    )
    labels = sorted(rows_under(output), key=lambda row: (row["release"], row["file"], row["row"]))
    assert labels == expected
    assert Counter(report.fates) == Counter(row["fate"] for row in labels)
    assert sum(row["copies"] for row in labels if row["fate"] in ("kept", "excluded")) == report.documents
