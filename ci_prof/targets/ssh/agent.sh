# What a machine runs for as long as ci_prof is connected. It is sent to `sh` on standard input, and then reads its
# requests from there, a line each. It keeps to what dash, BusyBox and a Mac's sh all have.
#
# A request ends with "TOKEN CODE" on standard output and "TOKEN end" on standard error. ssh's own exit code could not
# tell a program that crashed from a connection that was lost.

reply() {
  printf '%s %03d\n' "$token" "$1"
  printf '%s end\n' "$token" >&2
}

children() {
  if [ -e /proc/self/status ]; then
    grep -ls "^PPid:[[:space:]]*$1\$" /proc/[0-9]*/status | cut -d/ -f3
  else
    pgrep -P "$1"
  fi
}

# Each is stopped first, so that it cannot start another. $2 is a child to spare.
end_children() {
  for child in $(children "$1"); do
    [ "$child" = "${2-}" ] || end_with_children "$child"
  done
}

end_with_children() {
  kill -s STOP "$1" && end_children "$1"
  kill -s KILL "$1"
} 2>/dev/null

# OpenSSH makes this shell the leader of a process group. Under a server that does not, its children are looked for.
leave() {
  kill -s KILL -- -$$
  end_children $$ "$(exec sh -c 'echo $PPID')"
  kill -s KILL $$
} 2>/dev/null

# A host that vanishes closes nothing, and sshd would take hours to notice. So silence ends all, and frees the lease.
watch() {
  trap 'heard=yes' USR1
  heard=yes
  while [ "$heard" ]; do
    heard=
    sleep "$1"
  done
  leave
}

# In the background, so that this shell still sees its input end. Descriptor 9 is the lease, which only it may hold.
run() {
  [ -z "$job" ] || wait "$job"
  {
    sh -c "$1"
    reply $?
  } </dev/null 9>&- &
  job=$!
}

stop() {
  end_children "$job"
}

beat() {
  printf '%s alive\n' "$token" >&2
}

# Appends the $2 bytes that follow to the file $1. They are read to their end even if the disk is full.
receive() {
  { head -c "$2" || leave; } | { cat >>"$1" || { cat >/dev/null; false; }; }
  reply $?
}

# It ends with 1 if another holds the lease. The system frees it when this shell ends. A Mac has Perl, and no flock.
lock() {
  mkdir -m 777 "$CI_PROF_DEVICES" 2>/dev/null
  file=$CI_PROF_DEVICES/$1
  [ -e "$file" ] || (umask 0 && set -C && : >"$file")
  if ! (: <>"$file"); then
    reply 2
    return
  fi
  exec 9<>"$file"
  if command -v flock >/dev/null; then
    flock -n 0 <&9
  else
    perl -e 'exit !flock(STDIN, 6)' <&9
  fi
  code=$?
  [ $code = 0 ] || exec 9>&-
  reply $code
}

unlock() {
  exec 9>&-
  reply 0
}

# serve TOKEN SECONDS_OF_SILENCE FOLDER_OF_LEASES
serve() {
  token=$1 job= newline='
'
  export LC_ALL=C CI_PROF_DEVICES="${CI_PROF_DEVICES:-$3}"
  trap '' USR1
  watch "$2" </dev/null >/dev/null 2>&1 &
  watcher=$!
  trap - USR1
  trap leave EXIT HUP PIPE TERM
  reply 0
  # A line that was cut short is never run, and neither is a stray part of a file.
  while IFS= read -r line && [ "${line%% *}" = "$token" ]; do
    kill -s USR1 $watcher
    eval "${line#* }"
  done
  leave
}
