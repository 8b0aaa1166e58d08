#!/usr/bin/env bash
# Usage: cli_test.sh PROGRAM EXAMPLE_MODEL. Checks what only a whole process shows: exit codes, messages, signals.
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

"$program" "$example" out.onnx | grep Nodes >/dev/null || fail "no summary"
"$program" out.onnx again.onnx >/dev/null
cmp out.onnx again.onnx || fail "a second run changed the model"
"$program" --list-passes | grep fold-constants >/dev/null || fail "no list of passes"
"$program" --input-shape x:1,7,64 "$example" pinned.onnxtxt --target standard >/dev/null
grep -qF 'float[1,7,4,16] heads' pinned.onnxtxt || fail "the output's shape is not pinned"

refuses 'input and an output' "$example"
refuses '--typo' "$example" out.onnx --typo
refuses 'is not like name:1,128' "$example" out.onnx --input-shape x:one
refuses 'missing.onnx: No such file' missing.onnx out.onnx
refuses 'cannot write none/out.onnx' "$example" none/out.onnx --no-report
printf '<ir_version: 8, opset_import: ["": 17]> g () => (float "\033[2J") {}' >escape.onnxtxt
refuses '\x1b[2J' escape.onnxtxt out.onnx
(ulimit -f 8 && refuses 'File too large' "$example" out.onnx --no-report)

# The log goes to a pipe that is not read on, so the signal finds the run unfinished.
{
  echo '<ir_version: 8, opset_import: ["": 17]> g (float v0) => (float v5000) {'
  for ((i = 0; i < 5000; i++)); do echo "v$((i + 1)) = Sin(v$i)"; done
  echo '}'
} >long.onnxtxt
mkfifo log
set -m # Without job control, a background command ignores Ctrl-C.
"$program" long.onnxtxt out.onnx --print-ir-after-all 2>log &
pid=$!
exec 3<log
read -r -u 3
kill -INT "$pid"
grep -F 'interrupted; out.onnx was not written' <&3 >/dev/null || fail "no message after Ctrl-C"
code=0
wait "$pid" || code=$?
[[ $code == 130 ]] || fail "exit $code after Ctrl-C"

cmp out.onnx again.onnx || fail "a failed run changed the output"
[[ -z $(find . -name '.onnx-fuse-*') ]] || fail "a failed run left files behind"
