"""Serves a repository through git's own HTTP back end."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

# What GitHub allows.
_SETTINGS = ("http.receivepack", "uploadpack.allowFilter", "uploadpack.allowAnySHA1InWant")


def answer(repository: Path, method: str, target: str, headers: Mapping[str, str], body: bytes) -> tuple[dict, bytes]:
    """`target` is the part of the address after NAME.git."""
    url = urlsplit(target)
    env = {
        "PATH": os.environ["PATH"],
        "GIT_PROJECT_ROOT": str(repository),
        "GIT_HTTP_EXPORT_ALL": "1",
        "PATH_INFO": f"/.git{url.path}",
        "QUERY_STRING": url.query,
        "REQUEST_METHOD": method,
        "CONTENT_TYPE": headers.get("Content-Type", ""),
        "HTTP_CONTENT_ENCODING": headers.get("Content-Encoding", ""),
        "HTTP_GIT_PROTOCOL": headers.get("Git-Protocol", ""),
    }
    settings = [word for name in _SETTINGS for word in ("-c", f"{name}=true")]
    done = subprocess.run(["git", *settings, "http-backend"], input=body, env=env, capture_output=True, timeout=60)
    head, _, content = done.stdout.partition(b"\r\n\r\n")
    return dict(line.split(": ", 1) for line in head.decode().splitlines()), content
