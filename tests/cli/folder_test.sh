#!/usr/bin/env bash
# Usage: folder_test.sh PROGRAM EXAMPLE_MODEL. Checks the commands on folders.
source "$(dirname "$0")/common.sh"

listing() { (cd "$1" && find . -mindepth 1 | sort | cut -c 3- | xargs); }
contents() { (cd "$1" && find . | sort && find . -type f -exec cksum {} + | sort); }
run() { "$program" "$@" >stdout 2>stderr || fail "$*: exit $?, $(cat stdout stderr)"; }
misses() {
  local code=0
  "$program" "$@" >stdout 2>stderr || code=$?
  [[ $code == 1 ]] || fail "$*: exit $code, $(cat stdout stderr)"
}

# A Hugging Face snapshot: all is a link into the blobs, and one model has its weights as Optimum names them.
snapshot=hub/snapshots/main
mkdir -p hub/blobs $snapshot/{onnx,2_Normalize,.git}
run "$example" hub/blobs/model.onnx --passes dead-code --external-data --no-report
sed -i 's/model\.onnx\.data/model.onnx_data/g' hub/blobs/model.onnx
mv hub/blobs/model.onnx{.,_}data
echo '{}' >hub/blobs/config
echo private >secret
ln -s ../../../blobs/model.onnx{,_data} $snapshot/onnx/
ln -s ../../blobs/config $snapshot/config.json
ln -s "$PWD/secret" $snapshot/notes.txt
cp "$example" $snapshot/encoder.onnx
touch $snapshot/empty
before=$(contents hub)

run $snapshot deep/er/out/ --check --check-report checks.xml
[[ $(listing deep/er/out) == '2_Normalize config.json empty encoder.onnx notes.txt onnx onnx/model.onnx onnx/model.onnx_data' ]] ||
  fail "the output holds $(listing deep/er/out)"
[[ $(grep -c 'passed$' stdout) == 2 ]] || fail "no summary: $(cat stdout)"
[[ -f deep/er/out.fusion/onnx/model.onnx.html && -f checks/encoder.onnx.xml ]] || fail "no reports"
grep -qF deep/er/out/encoder.onnx checks/encoder.onnx.xml || fail "a result does not name the output"
mv deep/er/out out
[[ ! -L out/config.json && $(<out/config.json) == '{}' ]] || fail "a blob was not copied"
[[ -L out/notes.txt ]] || fail "a file from outside the folder was copied"
grep -qF Fused0 out/onnx/model.onnx || fail "a model was not fused"
[[ $(contents hub) == "$before" ]] || fail "the input changed"
run check $snapshot out --min-fused 50
run check out

# Into a folder that exists, and in place.
echo mine >out/mine.txt
ln -s nowhere out/dangling
fused=$(contents out)
run $snapshot out --no-report
[[ $(contents out) == "$fused" ]] || fail "a second run changed the output"
cp -rL $snapshot copy
(cd copy && "$program" . . >../stdout)
cmp copy/onnx/model.onnx_data out/onnx/model.onnx_data || fail "in place, the weights differ"
[[ -d copy.fusion && -d copy/.git && $(listing copy/onnx) == 'model.onnx model.onnx_data' ]] || fail "$(listing copy)"
run copy copy/inner && run copy copy/inner
[[ ! -e copy/inner/inner && ! -e copy/inner/inner.fusion ]] || fail "the output was copied into itself"

run $snapshot chosen --models 'enc*' --no-report
cmp chosen/onnx/model.onnx_data hub/blobs/model.onnx_data || fail "a model that was not chosen lost its weights"
cmp chosen/encoder.onnx out/encoder.onnx || fail "the chosen model was not fused"
misses check $snapshot chosen --min-fused 50
grep -qE 'onnx/model.onnx +FAILED' stdout || fail "no failure in $(cat stdout)"
rm chosen/encoder.onnx
misses check $snapshot chosen
grep -qF 'lacks this model' stdout || fail "a missing model is not named"

run tune $snapshot tuned --models encoder.onnx --min-cosine 0.999 --threads 1 --report tuning.json
grep -qF -- --precision stdout && grep -qF '"tuned/encoder.onnx"' tuning/encoder.onnx.json || fail "$(cat stdout)"
run check $snapshot tuned --min-cosine 0.999

# All or nothing.
misses $snapshot out --precision bf16 --fuse-all --atol 0 --rtol 0 --no-report
[[ -f out.failing-input/encoder.onnx.npz ]] || fail "no failing input"
echo 'version https://git-lfs' >$snapshot/zebra.onnx
refuses 'zebra.onnx: it is a Git LFS pointer' $snapshot out --target standard --no-report
refuses 'zebra.onnx' $snapshot never/made --no-report
[[ ! -e never ]] || fail "a failed run left its parent folders"
rm $snapshot/zebra.onnx
cp out/onnx/model.onnx out/onnx/backup.onnx
"$program" $snapshot out --target standard --no-report >stdout 2>stderr && fail "another model's weights were replaced"
grep -qF 'weights of another model' stderr || fail "$(cat stderr)"
rm out/onnx/backup.onnx
[[ $(contents out) == "$fused" ]] || fail "a failed run changed the output"

refuses "no model matches 'typo'" $snapshot out --models typo
refuses 'needs a folder' "$example" out.onnx --models encoder.onnx
refuses 'holds no .onnx file' $snapshot/2_Normalize nothing
refuses 'must be one too' $snapshot out.onnx
refuses 'it is not a folder' $snapshot secret
refuses 'outside the output folder' $snapshot out --report out/report.html
rm out/dangling
refuses 'would go among the models' copy out --report copy.json
refuses 'would go among the models' check $snapshot out --report out.json
refuses 'is not one' check $snapshot "$example"
rm hub/blobs/config
refuses 'config.json: it is a link to a missing file' $snapshot out
[[ -z $(find . -name '.onnx-fuse-*') ]] || fail "a run left files behind"
