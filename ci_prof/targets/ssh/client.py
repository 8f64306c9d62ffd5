"""The command line of the OpenSSH client, and what its complaints mean."""

import os
import re
from pathlib import Path

from ci_prof import process, units
from ci_prof.errors import DeviceError, DeviceRefusedError, DeviceUnreachableError
from ci_prof.records.devices import Access
from ci_prof.targets.remote import target_secrets

# These come before the user's own config, which decides all else. A pull request's code must not reach their agent.
_OPTIONS = (
    "BatchMode=yes", "StrictHostKeyChecking=yes", "ForwardAgent=no", "ForwardX11=no", "ClearAllForwardings=yes",
    "RemoteCommand=none", "ControlMaster=no", "ControlPath=none",
)  # fmt: skip


def variables() -> dict[str, str]:
    """A jump host's client does not get the options, and must not prompt either. A proxy may need a cloud's secret."""
    return {**os.environ, "SSH_ASKPASS_REQUIRE": "never"}


def argv(host: str, access: Access, answer_s: float, scratch: Path) -> list[str]:
    """Secrets from variables are written to `scratch`, which may go once the client has connected."""
    # The client's own probes are for one that outlives ci_prof.
    options = [*_OPTIONS, f"ServerAliveInterval={max(1, round(answer_s))}"]
    if key := _as_file(access.key_from, scratch / "key"):
        options += [f"IdentityFile={_quoted(key)}", "IdentitiesOnly=yes"]
    if known := [*filter(None, (_as_file(access.known_hosts_from, scratch / "hosts"), access.known_hosts_file))]:
        options.append(f"UserKnownHostsFile={' '.join(map(_quoted, known))}")
    return ["ssh", "-T", *(f"-o{option}" for option in options), *_destination(host)]


def names_of(host: str) -> set[str]:
    """The host as it was written, and the name and the user that the user's config makes of it."""
    settings = process.run(["ssh", "-G", *_destination(host)], timeout_s=30, env=variables()).stdout
    found = dict(re.findall(r"^(hostname|user) (.+)$", settings, re.MULTILINE))
    name = found.get("hostname", "")
    return {host, units.split_host(host)[1], name, f"{found.get('user')}@{name}"}


def explain(host: str, access: Access, said: str) -> DeviceError:
    """Why the client ended before the machine's shell had answered."""
    evidence, by_hand = process.tail(said, 8), f"`ssh {' '.join(word for word in _destination(host) if word != '--')}`"
    if "IDENTIFICATION HAS CHANGED" in said:
        remedy = "If the machine was reinstalled, replace its line in known_hosts. Otherwise, do not trust it."
        return DeviceRefusedError(f"The host key of {host} has changed. {remedy}", evidence)
    if "Host key verification failed" in said:
        remedy = f"Connect once with {by_hand}, and check its fingerprint."
        if name := access.known_hosts_from:
            remedy = f"Put its line of known_hosts in {name}{_unset(name)}."
        return DeviceRefusedError(f"The host key of {host} is not known. {remedy}", evidence)
    if re.search(r"Permission denied \(|Too many authentication failures", said):
        remedy = f"Make {by_hand} work with no prompt: use `ssh-copy-id`, and `ssh-add` for a key with a passphrase."
        if name := access.key_from:
            remedy = f"Put a private key that it accepts, with no passphrase, in {name}{_unset(name)}."
        return DeviceRefusedError(f"{host} refused the login. {remedy}", evidence)
    reason = re.search(r"^ssh: (?:connect to host .* port \d+|Could not resolve hostname .*): (.+?)\r?$", said, re.M)
    because = f" ({reason[1].lower()})" if reason else ""
    remedy = f"Check that it is on, and that {by_hand} gives a shell."
    return DeviceUnreachableError(f"Cannot connect to {host}{because}. {remedy}", evidence)


def _destination(host: str) -> list[str]:
    user, name, port = units.split_host(host)
    return [*(["-l", user] if user else []), *(["-p", port] if port else []), "--", name]


def _as_file(variable: str | None, path: Path) -> str | None:
    """OpenSSH refuses a key with carriage returns or without its last newline, as one that was pasted often is."""
    if not (text := target_secrets.value(variable or "").strip()):
        return None
    path.touch(0o600)
    path.write_text("".join(f"{line.strip()}\n" for line in text.splitlines()))
    return str(path)


def _quoted(path: str) -> str:
    return f'"{path.replace("%", "%%")}"'


def _unset(variable: str) -> str:
    return "" if target_secrets.value(variable) else ", which is empty here"
