"""Every feature beside its floor, as Markdown tables that end with the worst gaps.

    python -m benchmarks.features [--sections inputs interfaces] [--scale 4]

Each section varies one thing from the base case: large pages in Parquet, under the default rule, from
Python, on a local folder, warm. An input has four releases, and a time for ingest is that of all four.
It stops if two formats, interfaces or stores give different results. S3 needs `minio` on the PATH.
"""

import inspect
import os

from benchmarks.common import NO_TELEMETRY, parser_with, timed
from benchmarks.features import ingest, operations
from benchmarks.features.session import ENOUGH_SECONDS, Session
from benchmarks.inputs import ENDINGS, KINDS, SIZES
from puffer_core.rule import PRESETS
from puffer_core.threads import usable_cores

SECTIONS = {
    "inputs": ingest.inputs,
    "formats": ingest.formats,
    "rules": ingest.rules,
    "interfaces": operations.interfaces,
    "python": operations.python,
    "cold": operations.cold,
}


def parse_options():
    parser = parser_with(__doc__)
    lists = {"--sections": SECTIONS, "--inputs": KINDS, "--sizes": SIZES, "--formats": ENDINGS}
    lists |= {"--presets": PRESETS, "--stores": ["local", "s3"], "--interfaces": operations.INTERFACES}
    for name, choices in lists.items():
        parser.add_argument(name, nargs="+", default=list(choices), choices=choices)
    parser.add_argument("--base", default="pages", choices=KINDS, help="the input of the base case")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the documents of every input")
    parser.add_argument(
        "--repeats", type=int, default=3, help=f"the most runs; fewer after {ENOUGH_SECONDS} s"
    )
    parser.add_argument("--tokenizer", help="a Hugging Face name or file, instead of the `bpe` preset's")
    return parser.parse_args()


def main() -> None:
    os.environ |= NO_TELEMETRY
    options = parse_options()
    print(f"{usable_cores()} cores, load {os.getloadavg()[0]:.1f}, scale {options.scale:g}. In seconds:")
    with Session(options) as session:
        for name in options.sections:
            title, _, method = inspect.getdoc(SECTIONS[name]).partition("\n")
            print(f"\n## {title.rstrip('.')}\n{method}")
            print(f"\nThe section `{name}` took {timed(SECTIONS[name], session).seconds:.0f} s.")
    session.print_gaps()


if __name__ == "__main__":
    main()
