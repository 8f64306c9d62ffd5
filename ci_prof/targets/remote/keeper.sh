# keeper.sh FOLDER ACQUIRE RELEASE SHELL...
#
# Runs ACQUIRE, and then RELEASE once a line comes or standard input ends, as it does when ci_prof is killed. It leads a
# process group of its own, so a tunnel that ACQUIRE left in the background lasts until after RELEASE.
folder=$1 acquire=$2 release=$3
shift 3

{
  "$@" "$acquire" </dev/null >"$folder/printed" 2>"$folder/acquire.log"
  echo $? >"$folder/acquire.status"
} &

read -r _
if [ ! -s "$folder/acquire.status" ]; then
  trap : TERM
  kill -s TERM 0
  sleep 1
fi

CI_PROF_ADDRESS=$(awk 'NF { last = $0 } END { print last }' "$folder/printed") \
  "$@" "$release" </dev/null >"$folder/release.log" 2>&1
echo $? >"$folder/release.status"
kill -s KILL 0
