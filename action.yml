name: onnx-fuse
description: Optimize an ONNX model and check the result, or check a model from another optimizer.
branding:
  icon: zap
  color: blue

inputs:
  model:
    description: The original model, or a folder of models.
    required: true
  output:
    description: Optimize the model, and write it here if it passes the check.
    default: ""
  candidate:
    description: Check this model against the original instead. With neither, the original is checked alone.
    default: ""
  min-fused:
    description: Fail if a smaller percentage of elementwise ops is fused.
    default: ""
  min-speedup:
    description: Fail if the result is not this many times as fast.
    default: ""
  min-cosine:
    description: Require this mean cosine similarity. Each word is LIMIT or OUTPUT=LIMIT.
    default: ""
  min-top1:
    description: Require this share of rows, from 0 to 1, to pick the same element. Each word is LIMIT or OUTPUT=LIMIT.
    default: ""
  max-kl:
    description: Allow this mean KL divergence. Each word is LIMIT or OUTPUT=LIMIT.
    default: ""
  min-snr:
    description: Require this signal-to-noise ratio, in dB. Each word is LIMIT or OUTPUT=LIMIT.
    default: ""
  min-rank:
    description: Require this mean rank correlation. Each word is LIMIT or OUTPUT=LIMIT.
    default: ""
  args:
    description: More arguments for onnx-fuse, split at white space.
    default: ""
  reports:
    description: The folder for the reports, the check's results and a failing input.
    default: onnx-fuse-reports
  package:
    description: A wheel's path or URL. By default the action builds its own source, which needs conda.
    default: ""

outputs:
  ops-library:
    description: The path of libonnx_fuse_ops.so, to deploy with the model.
    value: ${{ steps.install.outputs.ops-library }}

runs:
  using: composite
  steps:
    - id: install
      shell: bash
      env:
        PACKAGE: ${{ inputs.package }}
      run: '"$GITHUB_ACTION_PATH/scripts/action" install'
    - shell: bash
      env:
        MODEL: ${{ inputs.model }}
        OUTPUT: ${{ inputs.output }}
        CANDIDATE: ${{ inputs.candidate }}
        MIN_FUSED: ${{ inputs.min-fused }}
        MIN_SPEEDUP: ${{ inputs.min-speedup }}
        MIN_COSINE: ${{ inputs.min-cosine }}
        MIN_TOP1: ${{ inputs.min-top1 }}
        MAX_KL: ${{ inputs.max-kl }}
        MIN_SNR: ${{ inputs.min-snr }}
        MIN_RANK: ${{ inputs.min-rank }}
        ARGS: ${{ inputs.args }}
        REPORTS: ${{ inputs.reports }}
      run: '"$GITHUB_ACTION_PATH/scripts/action" run'
