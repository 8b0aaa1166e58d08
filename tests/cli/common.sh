# shellcheck shell=bash disable=SC2034
# Sourced by each test, which then runs in an empty folder.
set -euo pipefail
program=$1 example=$2
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# refuses MESSAGE ARGS...: exit code 2, one line on stderr, and nothing on stdout.
refuses() {
  local message=$1 code=0
  shift
  "$program" "$@" >stdout 2>stderr || code=$?
  [[ $code == 2 && $(wc -l <stderr) == 1 && ! -s stdout ]] || fail "$*: exit $code, $(cat stderr)"
  grep -qF -- "$message" stderr || fail "$*: $(cat stderr)"
}
