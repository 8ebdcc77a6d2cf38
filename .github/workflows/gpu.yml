name: GPU

# Started by hand only: a self-hosted runner must never run the code of a stranger's pull request.
on:
  workflow_dispatch:
    inputs:
      runner:
        description: The label of a self-hosted runner with an AMD GPU, its driver, and Python
        default: amd-gpu
        required: true

permissions:
  contents: read

jobs:
  test-gpu:
    runs-on: [self-hosted, "${{ inputs.runner }}"]
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: python tasks/bootstrap.py run test-gpu
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: gpu-report
          path: dist/gpu-report.md
