#!/usr/bin/env bash
# Written by `ci_prof lab hook`. GitHub's runner starts it before each job, and it ends any job that a fork caused.

# A hook that only fails does not stop the steps that have `if: always()`, so the job's own process is ended.
end_job() {
  trap '' INT TERM
  local pid=$PPID
  while ((pid > 1)); do
    if [[ $(ps -o comm= -p "$pid") == *Runner.Worker ]]; then
      sleep 2 # For the reason to reach the job's log.
      kill -KILL "$pid"
      break
    fi
    pid=$(($(ps -o ppid= -p "$pid"))) # As a number, since ps pads it and then refuses the spaces.
  done
  exit 1
}

# Whatever goes wrong, such as a missing python3, refuses the job.
trap end_job EXIT
python3 -I - << 'PYTHON' || exit
import json, os, sys

# Only somebody who may write to the repository can cause these.
OF_MAINTAINERS = {"create", "merge_group", "push", "release", "repository_dispatch", "schedule", "workflow_dispatch"}

name, repository = os.environ["GITHUB_EVENT_NAME"], os.environ["GITHUB_REPOSITORY"]
with open(os.environ["GITHUB_EVENT_PATH"], encoding="utf-8-sig") as file:
    event = json.load(file)

if name.startswith("pull_request"):
    origin = event["pull_request"]["head"]["repo"]
elif name == "workflow_run":
    origin = event["workflow_run"]["head_repository"]
elif name in OF_MAINTAINERS:
    sys.exit()
else:
    sys.exit(f"::error title=ci_prof::This machine takes no job of the event {name}, since a stranger may cause it.")

# A fork that has been deleted has no origin.
if not origin or origin["full_name"] != repository:
    sys.exit("::error title=ci_prof::This machine takes no job of a fork. A maintainer can start the check by hand.")
PYTHON
trap - EXIT
