"""What a machine says of itself and its state, and the folder there that holds ci_prof's files."""

import re
import shlex

from ci_prof.errors import DeviceRefusedError
from ci_prof.records.devices import Conditions
from ci_prof.records.results import Environment
from ci_prof.targets import linux, macos
from ci_prof.targets.remote.identity import Identity
from ci_prof.targets.remote.session import RemoteSession
from ci_prof.targets.remote.shell import Shell

_QUESTIONS = {
    "system": "uname -s",
    "machine": "uname -m",
    "release": "uname -r",
    "build": "uname -v",
    "cores": "nproc || getconf _NPROCESSORS_ONLN",
    "libc": "getconf GNU_LIBC_VERSION",
    "macos": "sw_vers -productVersion",
}
_PLATFORMS = ("linux-aarch64", "linux-x86_64", "darwin-arm64")


class SshSession(RemoteSession):
    def conditions(self) -> Conditions:
        return conditions(self.shell.idle(), self.environment)


def identify(shell: Shell) -> Identity:
    """It also tells the shell which of its commands a Mac has."""
    questions = "; ".join(f'echo "/{name}:$({command})"' for name, command in _QUESTIONS.items())
    # nproc heeds OpenMP's variables, and grep takes the board's name for binary, since it ends with a zero.
    script = f"unset OMP_NUM_THREADS OMP_THREAD_LIMIT; {questions}; {linux.read_command(linux.IDENTITY_FILES, '-as')}"
    found = linux.parse_files(shell.sh(script).stdout)
    system, machine, release, build, cores, libc, version = (found.get(f"/{name}", "") for name in _QUESTIONS)
    platform, count = f"{system}-{machine}".lower(), linux.number(cores) or 1
    if platform not in _PLATFORMS:
        remedy = "Use 64-bit Linux, or a Mac with Apple silicon."
        raise DeviceRefusedError(f"{shell.name} runs {system} on {machine}, which ci_prof has no runner for. {remedy}")
    if system == "Darwin":
        shell.size_command, shell.digest_command = "stat -f '%z %N'", "shasum -a 256"
        environment = macos.environment(shell, version, count, platform)
    else:
        environment = linux.describe(found, count, f"{system} {release}, {libc}".rstrip(", "), build, platform)
    return Identity(environment.replace(serial=shell.name), environment.device, platform, shell.name)


def conditions(shell: Shell, environment: Environment) -> Conditions:
    if environment.platform.startswith("darwin"):
        return macos.conditions(shell)
    return linux.host_conditions(shell.read(linux.condition_files(environment.clusters)))


def make_root(shell: Shell, parent: str) -> str:
    """A folder of this user's alone, since others can write /var/tmp and what it holds is executed."""
    folder = f"{shlex.quote(parent.removeprefix('~/'))}/ci_prof-$(id -u)"
    is_own = f"[ -O {folder} ] && [ ! -L {folder} ]"
    # Hardened systems mount /var/tmp with noexec.
    runs_programs = "touch program && chmod 700 program && [ -x program ]"
    made = shell.sh(f"umask 077; mkdir -p {folder} && {is_own} && cd {folder} && {runs_programs} && pwd -P")
    if made.ok and re.fullmatch(r"/.+\n", made.stdout):
        return made.stdout.removesuffix("\n")
    remedy = "Check that it is yours, has space and is not mounted noexec, or give the target another `folder`."
    raise DeviceRefusedError(f"Cannot keep programs in {parent}/ci_prof-UID on {shell.name}. {remedy}", made.evidence)
