"""What GitHub's servers do for its actions, on folders. Run as `services.py VERB`, with the inputs in INPUTS."""

import fnmatch
import hashlib
import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

DEFAULT_REF = "refs/heads/main"


def upload(inputs):
    """Hidden files and execute bits are lost, a name cannot be used twice, and a full quota refuses everything."""
    folder, archive = Path(inputs["path"]), _run_folder() / f"{inputs['name']}.zip"
    names = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
    if not (names := [name for name in names if not any(part.startswith(".") for part in name.parts)]):
        return
    if os.environ["RIG_QUOTA"] == "full":
        sys.exit("Failed to CreateArtifact: Artifact storage quota has been hit.")
    if archive.exists() and inputs["overwrite"] != "true":
        sys.exit(f"An artifact with the name {inputs['name']} already exists on the workflow run.")
    archive.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(partial := archive.with_suffix(""), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as packed:
        for name in names:
            packed.write(folder / name, name)
    partial.rename(archive)


def download(inputs):
    """A name that is missing fails, and a pattern may match nothing. Matches come in no useful order."""
    if inputs["name"]:
        archives = [_run_folder() / f"{inputs['name']}.zip"]
    else:
        assert inputs["merge-multiple"] == "true"
        archives = [path for path in _run_folder().glob("*.zip") if fnmatch.fnmatch(path.stem, inputs["pattern"])]
    for archive in sorted(archives, reverse=True):
        shutil.unpack_archive(archive, inputs["path"])


def restore(inputs):
    """A run reads its own ref's caches before the default branch's: the key itself, or the newest with a prefix."""
    for ref in (os.environ["GITHUB_REF"], DEFAULT_REF):
        saved = sorted(_scope(ref, inputs).glob("*"), key=lambda path: -path.stat().st_mtime_ns)
        exact = [path for path in saved if path.name == inputs["key"]]
        near = [path for prefix in inputs["restore-keys"].split() for path in saved if path.name.startswith(prefix)]
        if found := next(iter(exact + near), None):
            subprocess.run(["tar", "--extract", "--absolute-names", "--file", found], check=True)
            print(f"Cache restored from key: {found.name}")
            break
    _link_prebuilt()


def save(inputs):
    """To the run's own ref alone, and never over a key that exists."""
    archive, paths = _scope(os.environ["GITHUB_REF"], inputs) / inputs["key"], _paths(inputs)
    if not archive.exists() and (paths := [path for path in paths if path.exists()]):
        archive.parent.mkdir(parents=True, exist_ok=True)
        subprocess.run(["tar", "--create", "--format=posix", "--absolute-names", "--file", archive, *paths], check=True)


def restore_and_save_later(inputs):
    """As actions/cache does, unless the jobs share the tests' own cache."""
    if os.environ.get("RIG_MACHINE"):
        restore(inputs)
        with Path(os.environ["RUNNER_TEMP"], "rig-saves").open("a") as pending:
            print(json.dumps(inputs), file=pending)


def post(_):
    pending = Path(os.environ["RUNNER_TEMP"], "rig-saves")
    for line in pending.read_text().splitlines() if pending.exists() else ():
        save(json.loads(line))


def new_machine(_):
    """An empty one, with the workspace and the home folder at the paths that they always have."""
    machine, workspace = Path(os.environ["RIG_MACHINE"]), Path(os.environ["GITHUB_WORKSPACE"])
    shutil.rmtree(machine, ignore_errors=True)
    (machine / "work").mkdir(parents=True)
    shutil.rmtree(workspace)
    workspace.symlink_to(machine / "work")


def hand_on(_):
    """The runner masks each line of each secret, and drops a job's output that holds a mask."""
    masks = [line.strip() for secret in json.loads(os.environ["RIG_SECRETS"]) for line in secret.splitlines()]
    with Path(os.environ["GITHUB_OUTPUT"]).open("a") as outputs:
        for variable, value in os.environ.items():
            if variable.startswith("OUTPUT_") and not any(mask and mask in value for mask in masks):
                print(f"{variable}={value}", file=outputs)


def _run_folder():
    return Path(os.environ["RIG_ARTIFACTS"], os.environ["GITHUB_RUN_ID"])


def _scope(ref, inputs):
    """The paths, as they are written, are a part of a cache's identity."""
    version = hashlib.sha256(inputs["path"].strip().encode()).hexdigest()[:8]
    return Path(os.environ["RIG_CACHES"], ref.replace("/", "-"), version)


def _paths(inputs):
    home = os.environ.get("RIG_MACHINE", "~")
    return [Path(home + line[1:] if line.startswith("~") else line) for line in inputs["path"].strip().splitlines()]


def _link_prebuilt():
    """In the place of what ci_prof would download."""
    for entry in map(Path, json.loads(os.environ.get("RIG_PREBUILT", "[]"))):
        if not (link := Path(os.environ["CI_PROF_CACHE"], entry.parent.name, entry.name)).exists():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(entry.resolve())


if __name__ == "__main__":
    globals()[sys.argv[1]](json.loads(os.environ.get("INPUTS", "{}")))
