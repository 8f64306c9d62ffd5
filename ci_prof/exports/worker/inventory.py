"""Prints, as one line of JSON, what is installed for this interpreter."""

import json
import os
import re
import site
import sys
from importlib import metadata
from urllib.parse import unquote, urlparse


def main() -> None:
    versions: dict[str, str] = {}
    copied_from: dict[str, str] = {}
    for distribution in metadata.distributions():
        # The whole of METADATA is slow to parse, and the two fields come first.
        header = (distribution.read_text("METADATA") or distribution.read_text("PKG-INFO") or "")[:4096]
        fields = dict(reversed(re.findall(r"^(Name|Version): *(\S+)", header, re.MULTILINE)))
        name = re.sub(r"[-_.]+", "-", fields.get("Name", "")).lower()
        if not name or name in versions or name == "ci-prof":
            continue
        versions[name] = fields.get("Version", "")
        origin = json.loads(distribution.read_text("direct_url.json") or "{}")
        if commit := origin.get("vcs_info", {}).get("commit_id"):
            versions[name] += f"@{commit}"
        if origin.get("url", "").startswith("file:") and not origin.get("dir_info", {}).get("editable"):
            own = [file for file in distribution.files or () if file.suffix in (".py", ".so") and file.parts[0] != ".."]
            # A local build keeps its version number while its code changes.
            versions[name] += "".join(f"/{file.hash.value[:6]}" for file in own if file.hash)
            source = os.path.realpath(unquote(urlparse(origin["url"]).path))
            copied_from |= {file.parts[0].partition(".")[0]: source for file in own}
    candidates = {*site.getsitepackages(), site.getusersitepackages()}
    site_folders = [folder for folder in sys.path if folder in candidates or folder.endswith("-packages")]
    facts = {"versions": versions, "site_folders": site_folders, "copied_from": copied_from}
    facts["prefixes"] = sorted({sys.prefix, sys.base_prefix})
    facts["library"] = os.path.dirname(os.__file__)  # noqa: PTH120
    print(json.dumps({"python_version": sys.version, **facts}))


if __name__ == "__main__":
    main()
