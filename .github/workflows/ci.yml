name: CI

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, windows-2022]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.10" # the oldest that the bootstrap accepts
      - run: python tasks/bootstrap.py run build
      - run: python tasks/bootstrap.py run lint
      - run: python tasks/bootstrap.py run docs
      - run: python tasks/bootstrap.py run test
      - run: python tasks/bootstrap.py run demo
      - run: python tasks/bootstrap.py run test-hip
        if: runner.os == 'Linux'

  # The packages of both platforms, and the comparison of their code objects, which needs both on one machine.
  wine:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: sudo apt-get update && sudo apt-get install -y --no-install-recommends wine wine64 wine64-preloader
      - run: python tasks/bootstrap.py run test-windows
      - run: python tasks/bootstrap.py run test-package --quick

  msvc:
    runs-on: windows-2022
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: python tasks/bootstrap.py run cmake --workflow --preset msvc
      - name: Test the DLLs that MSVC built
        run: python tasks/bootstrap.py run --skip-deps test

  # AMD offers the SDK behind a licence page. Whoever accepts it for this repository sets the variable HIP_SDK_SOURCE
  # to the address of the folder that has the installer.
  hip-sdk:
    if: vars.HIP_SDK_SOURCE != ''
    runs-on: windows-2022
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: python tasks/bootstrap.py run install-hip "$env:HIP_SDK_SOURCE"
        env:
          HIP_SDK_SOURCE: ${{ vars.HIP_SDK_SOURCE }}
      - run: python tasks/bootstrap.py run test-hip
