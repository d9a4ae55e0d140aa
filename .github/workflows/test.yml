# Only the Linux job's commands have ever been run, and not on GitHub.
name: Test and release

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.100"

defaults:
  run:
    shell: bash

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        # The PipeWire tests configure WirePlumber 0.4, which later Ubuntu releases no longer ship.
        os: [ubuntu-24.04, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.14"
      - uses: actions/setup-node@v6
        with:
          node-version: "26"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --component clippy,rustfmt
      - if: runner.os == 'Linux'
        run: .ci/run
      - if: runner.os != 'Linux'
        run: |
          cargo test --workspace --exclude adaline-python --exclude adaline-node
          pip install '.[pipecat,livekit]' mypy pytest scikit-learn soundfile
          pytest -q --ignore python/tests/test_manual.py
          PROFILE=dev npm run --prefix node build
          ADALINE_TEST_PYTHON=python npm test --prefix node

  build:
    if: startsWith(github.ref, 'refs/tags/')
    needs: test
    strategy:
      matrix:
        # The oldest Ubuntu that is not deprecated, because a binary needs the glibc version it was built with.
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-node@v6
        with:
          node-version: "26"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN"
      - if: runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install -y libasound2-dev
      - uses: PyO3/maturin-action@v1
        with:
          rust-toolchain: ${{ env.RUSTUP_TOOLCHAIN }}
          manylinux: "2_28"
          args: --release --out dist
      - run: |
          cargo install --locked --path . --root installed --target-dir "$RUNNER_TEMP/target"
          cp README.md LICENSE-* installed/bin/
          mkdir -p binaries
          tar -czf "binaries/adaline-$RUNNER_OS-$RUNNER_ARCH.tar.gz" -C installed/bin .
          CARGO_TARGET_DIR="$RUNNER_TEMP/target" npm run --prefix node build
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.os }}
          path: |
            dist/*
            binaries/*
            node/prebuilds/*

  release:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-node@v6
        with:
          node-version: "26"
      - uses: actions/download-artifact@v8
        with:
          merge-multiple: true
      # One npm archive with the addons of all systems.
      - run: npm run build -- --no-addon && npm pack --ignore-scripts
        working-directory: node
      - run: gh release create "$GITHUB_REF_NAME" dist/* binaries/* node/*.tgz --repo "$GITHUB_REPOSITORY" --draft --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
