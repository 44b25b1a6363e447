"""What a folder holds, closely enough to tell a file that was written again from one left alone."""

from pathlib import Path


def snapshot(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {
        str(path.relative_to(folder)): (path.read_bytes(), path.stat().st_mtime_ns, path.stat().st_ino)
        for path in files
    }
