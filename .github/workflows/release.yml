name: Release

# docs/contributing/releasing.md names the secrets and the variable that this needs.
on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  # One Linux machine builds both platforms with the same pinned tools; the matrix below tries each on its own system.
  package:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - name: The tag names the version
        run: grep -Fx "__version__ = \"${GITHUB_REF_NAME#v}\"" python/flydsl/__init__.py
      - run: python tasks/bootstrap.py run package
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist

  install:
    needs: package
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, windows-2022]
        python: ["3.10", "3.11", "3.12", "3.13", "3.14"]
        exclude:
          - { os: windows-2022, python: "3.10" } # the MLIR wheel has no build for it
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist
      - run: python tasks/bootstrap.py run test-package --python ${{ matrix.python }}

  publish:
    needs: install
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    environment: release
    permissions:
      contents: write
      id-token: write
      attestations: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist
      - uses: actions/attest-build-provenance@v2
        with:
          subject-path: |
            dist/channel/*/*.conda
            dist/wheels/*.whl
      - name: Sign, and upload the conda packages
        env:
          ANACONDA_API_KEY: ${{ secrets.ANACONDA_API_KEY }}
          SIGNING_KEY: ${{ secrets.RELEASE_SIGNING_KEY }}
          DESTINATION: ${{ vars.RELEASE_DESTINATION }}
        run: |
          (umask 077 && printenv SIGNING_KEY > "$RUNNER_TEMP/key")
          python tasks/bootstrap.py run publish "$DESTINATION" --key "$RUNNER_TEMP/key"
      - name: Attach every file to a GitHub release
        env:
          GH_TOKEN: ${{ github.token }}
        run: >
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes
          dist/channel/*/*.conda dist/wheels/*.whl dist/SHA256SUMS dist/SHA256SUMS.sig
