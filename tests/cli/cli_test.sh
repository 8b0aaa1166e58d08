#!/usr/bin/env bash
# Usage: cli_test.sh PROGRAM EXAMPLE_MODEL. Checks what only a whole process shows: exit codes, messages, signals.
source "$(dirname "$0")/common.sh"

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
refuses 'cannot write out.onnx/out.onnx: Not a directory' "$example" out.onnx/out.onnx --no-report
"$program" "$example" new/folder/out.onnx --report reports/out.json >/dev/null
[[ -f new/folder/out.onnx && -f reports/out.json ]] || fail "missing folders were not made"
printf '<ir_version: 8, opset_import: ["": 17]> g () => (float "\033[2J") {}' >escape.onnxtxt
refuses '\x1b[2J' escape.onnxtxt out.onnx
(ulimit -f 8 && refuses 'File too large' "$example" out.onnx --no-report)

# A failed write to stdout or to a report fails the run, and keeps the old output.
for command in "report $example" "$example out.onnx --target standard" --help; do
  code=0
  # shellcheck disable=SC2086
  "$program" $command >/dev/full 2>stderr || code=$?
  [[ $code == 2 && $(<stderr) == *'cannot write to stdout: No space left'* ]] || fail "$command: exit $code"
done
printf '<ir_version: 8, opset_import: ["": 17]> g (float x) => (float y) { y = Neg(x) }' >tiny.onnxtxt
(ulimit -f 4 && refuses 'out.fusion.html: File too large' tiny.onnxtxt out.onnx)

ln -s /proc/self/fd/1 link.onnx
refuses 'not a regular file' "$example" link.onnx --no-report
[[ -L link.onnx ]] || fail "a link to stdout was replaced"

# A reader that has left does not stop the run.
mkfifo closed
exec 4<>closed
exec 5>closed 4<&-
"$program" "$example" piped.onnx --check --print-ir-after-all >&5 2>&5 || fail "exit $? on a closed pipe"
exec 5>&-
cmp piped.onnx again.onnx || fail "no model after a closed pipe"

printf '<ir_version: 8, opset_import: ["": 17]> g (float x) => (float y) {
  ["a\n::error::b ##[error]c"] y = Neg(x) }' >names.onnxtxt
"$program" names.onnxtxt names.onnx --debug --print-ir-after-all >stdout 2>&1
grep -qF 'error::b' stdout || fail "the name is not shown"
if grep -E '^ *::|##\[' stdout; then fail "a name can command a CI runner"; fi

# The log goes to a pipe that is not read on, so the run waits there, unfinished.
{
  echo '<ir_version: 8, opset_import: ["": 17]> g (float v0) => (float v5000) {'
  for ((i = 0; i < 5000; i++)); do echo "v$((i + 1)) = Sin(v$i)"; done
  echo '}'
} >long.onnxtxt
mkfifo log
set -m # Without job control, a background command ignores Ctrl-C.

# disturb MODEL CODE MESSAGE COMMAND...: runs COMMAND in the middle of a run.
disturb() {
  local code=0
  "$program" "$1" out.onnx --print-ir-after-all 2>log &
  pid=$!
  exec 3<log
  read -r -u 3
  "${@:4}"
  grep -F "$3" <&3 >/dev/null || fail "no message after ${*:4}"
  wait "$pid" || code=$?
  [[ $code == "$2" ]] || fail "exit $code after ${*:4}"
}
interrupt() { kill -INT "$pid"; }
disturb long.onnxtxt 130 'interrupted; out.onnx was not written' interrupt

# Two weights that may be equal, so that the passes read them.
weights="<float[300] a = {$(seq -s, 300)}, float[300] b = {$(seq -s, 2 301)}>"
sed "1s/(float v5000) {/(float v5000, float[300] c) $weights { p = Add(v0, a) c = Mul(p, b)/" long.onnxtxt >heavy.onnxtxt
store() { "$program" heavy.onnxtxt heavy.onnx --passes dead-code --external-data --no-report >/dev/null; }
store
disturb heavy.onnx 2 'heavy.onnx.data was truncated' truncate -s 0 heavy.onnx.data
store
disturb heavy.onnx 2 'heavy.onnx.data changed during the run' \
  dd if=/dev/zero of=heavy.onnx.data bs=8 count=1 conv=notrunc status=none

cmp out.onnx again.onnx || fail "a failed run changed the output"
[[ -z $(find . -name '.onnx-fuse-*') ]] || fail "a failed run left files behind"
