"""An S3 server on loopback: MinIO where it is installed, else moto."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

BUCKET = "puffer"


@dataclass(frozen=True)
class S3:
    endpoint: str
    key: str
    secret: str
    is_minio: bool

    @property
    def options(self):
        return {"endpoint_url": self.endpoint, "key": self.key, "secret": self.secret}

    @property
    def fs(self):
        import s3fs

        return s3fs.S3FileSystem(**self.options, use_listings_cache=False)

    def new_url(self):
        return f"s3://{BUCKET}/{secrets.token_hex(4)}"


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def find_minio():
    return shutil.which("minio") or shutil.which("minio", path=Path(__file__).parents[2] / ".tools" / "bin")


@contextmanager
def s3_server(folder):
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    minio, port = find_minio(), free_port()
    s3 = S3(f"http://127.0.0.1:{port}", "tester", secrets.token_hex(12), bool(minio))
    if minio:
        command = [minio, "server", "--quiet", "--address", f"127.0.0.1:{port}", str(folder)]
    else:
        command = [sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port", str(port)]
    settings = {"MINIO_ROOT_USER": s3.key, "MINIO_ROOT_PASSWORD": s3.secret}
    settings |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    process = subprocess.Popen(
        command, env=os.environ | settings, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    try:
        _wait_for(f"{s3.endpoint}/{'minio/health/cluster' if minio else 'moto-api/'}", process)
        s3.fs.mkdir(BUCKET)
        yield s3
    finally:
        process.kill()
        process.wait()


def _wait_for(url, process):
    for _ in range(6000):
        try:
            urllib.request.urlopen(url, timeout=5).close()
            return
        except OSError:
            assert process.poll() is None, "the S3 server exited"
            time.sleep(0.1)
    raise TimeoutError("the S3 server did not start")
