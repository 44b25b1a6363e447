"""The stages of each operation, in order. Threads, Spark and the DAGs are all made from these lists."""

from puffer_core.execution.job import Step

_WEIGH = (Step("fetch_signatures", "keys"), Step("verify", "keys"), Step("decide", None))
ROUND = (Step("rescreen", "keys"), *_WEIGH)  # repeated for as long as `decide` leaves a document open

INGEST = (
    Step("sign", "files"),
    Step("dedup_internal", "keys"),
    Step("screen_history", "keys"),
    *_WEIGH,
    Step("write", "files"),
)
RECONCILE = (*ROUND, Step("write", "files"))
COMPACT = (Step("compact", "segments"),)
