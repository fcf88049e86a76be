# A tag such as v1.2.3 makes a draft release with the npm tarball, a relay archive per platform and their checksums.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    # The tests use Debian's browsers, which Ubuntu has only as snaps, and namespaces of their own.
    container:
      image: rust:1-bookworm
      options: --init --privileged --shm-size=1g
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-node@v6
        with:
          node-version: 22
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      - name: Check that the tag is the version of both halves
        run: |
          test "v$(node -p 'require("./package.json").version')" = "$GITHUB_REF_NAME"
          test "v$(cargo pkgid -p pi-env-relay | sed 's/.*@//')" = "$GITHUB_REF_NAME"
      - run: git config --global --add safe.directory "$PWD" && sh .ci/run

  build:
    strategy:
      matrix:
        # The relay needs a C library at least as new as its builder's, so an older Linux in a container builds it.
        include:
          - { os: ubuntu-24.04, container: "ubuntu:22.04" }
          - { os: ubuntu-24.04-arm, container: "ubuntu:22.04" }
          - { os: macos-15, container: "" }
    runs-on: ${{ matrix.os }}
    container: ${{ matrix.container }}
    timeout-minutes: 60
    steps:
      - if: matrix.container != ''
        run: apt-get update && apt-get install -y --no-install-recommends build-essential ca-certificates curl git python3-venv
      - uses: dtolnay/rust-toolchain@stable
      - uses: actions/checkout@v6
      - uses: actions/setup-node@v6
        with:
          node-version: 22
      - run: npm run dist
        env:
          PI_ENV_INSTALL_PACKAGES: "yes"
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.os }}
          path: release/

  publish:
    needs: [test, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          mkdir assets
          cp ./*/pi-env-relay-*.tar.gz ubuntu-24.04/pi-env-web-*.tgz assets/
          (cd assets && sha256sum pi-env-* > SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes assets/*
