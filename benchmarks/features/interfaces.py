"""A corpus from Python and from the command. Each operation returns its `Timing`, with the report as JSON."""

import json
import os
import subprocess

from benchmarks.common import Timing, puffer_command, timed
from puffer_core import Corpus


class Python:
    def __init__(self, url: str, place) -> None:
        self.url, self.place = url, place

    def run(self, operation: str, *arguments: str, **options: object) -> Timing:
        """On a newly opened corpus, so that it holds nothing from the operation before."""
        took = timed(lambda: getattr(Corpus(self.url, self.place.options), operation)(*arguments, **options))
        return took._replace(result=took.result.to_dict())


class Command:
    def __init__(self, url: str, place, **environment: str) -> None:
        self.url, self.environment = url, os.environ | environment
        if place.s3:
            self.environment |= {
                "AWS_ACCESS_KEY_ID": place.s3.key,
                "AWS_SECRET_ACCESS_KEY": place.s3.secret,
                "AWS_ENDPOINT_URL": place.s3.endpoint,
            }

    def run(self, operation: str, *arguments: str, **options: object) -> Timing:
        text = options.get("text", "")
        options |= {"text": "-"} if text else {}  # a book is too long for a command line
        named = {"--" + name.replace("_", "-"): value for name, value in options.items()}
        flags = (name if value is True else f"{name}={value}" for name, value in named.items())
        command = puffer_command(operation, self.url, *arguments, *flags, "--json")
        took = timed(subprocess.check_output, command, env=self.environment, input=text.encode())
        return took._replace(result=json.loads(took.result))
