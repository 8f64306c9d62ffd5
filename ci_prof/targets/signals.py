"""Linux and macOS number some signals differently, and a target need not be of this machine's kind."""

import signal

_ON_LINUX = {
    7: "SIGBUS", 10: "SIGUSR1", 12: "SIGUSR2", 17: "SIGCHLD", 18: "SIGCONT", 19: "SIGSTOP", 20: "SIGTSTP",
    23: "SIGURG", 29: "SIGIO", 31: "SIGSYS",
}  # fmt: skip
_ON_MACOS = {
    10: "SIGBUS", 12: "SIGSYS", 16: "SIGURG", 17: "SIGSTOP", 18: "SIGTSTP", 19: "SIGCONT", 20: "SIGCHLD",
    23: "SIGIO", 30: "SIGUSR1", 31: "SIGUSR2",
}  # fmt: skip


def as_on_this_host(ending: int, platform: str) -> int:
    """An exit code, or the negated number of that platform's signal as this machine numbers it."""
    names = _ON_MACOS if platform.startswith("darwin") else _ON_LINUX
    return -int(getattr(signal, names[-ending], -ending)) if -ending in names else ending
