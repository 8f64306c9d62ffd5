"""What a case's session has on Android alone: its conditions, and its log."""

from ci_prof.records.devices import Conditions
from ci_prof.targets.adb import android
from ci_prof.targets.remote.session import RemoteSession

_LOG_TAGS = "DEBUG:F libc:F lowmemorykiller:I ExecuTorch:W XNNPACK:W"


class AdbSession(RemoteSession):
    def conditions(self) -> Conditions:
        return android.conditions(self.shell, self.environment.clusters)

    def kernel_log(self) -> str:
        # logd takes a moment to pass on what a process wrote as it ended.
        return self.shell.sh(f"sleep 0.5; logcat -d -b main -T {self.started} -s XNNPACK:V").stdout

    def system_log(self) -> str:
        self.store.check_space()
        log = self.shell.sh(f"logcat -d -b main -b system -b crash -T {self.started} -s {_LOG_TAGS}").stdout
        return "\n".join(line for line in log.splitlines() if not line.startswith("-----"))
