# Runs the daemons on the systems that `npm test` can only emulate or compile for. See docs/platforms.md.
name: Platforms

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-node@v6
        with:
          node-version: 22
      # The runner has an NDK, so all eight are linked.
      - run: npm run build -- relay client && npm run build:daemons
        env:
          PI_ENV_INSTALL_PACKAGES: "yes"
      - uses: actions/upload-artifact@v7
        with:
          name: daemons
          path: target/release/daemons/
      - name: Pack what the tests need, for a Linux without a toolchain
        run: |
          cp "$(command -v node)" .
          tar -czf "$RUNNER_TEMP/built.tar.gz" node package.json node_modules dist tests/support tests/platforms \
            tests/own-host target/release/pi-env-relay target/release/daemons
      - uses: actions/upload-artifact@v7
        with:
          name: built
          path: ${{ runner.temp }}/built.tar.gz

  macos:
    needs: build
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: macos-15, platform: darwin-arm64 }
          - { os: macos-15-intel, platform: darwin-x64 }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-node@v6
        with:
          node-version: 22
      - run: cargo test -p pi-env -p pi-env-common --locked
      - name: The daemon as a Mac builds it
        run: npm run build:daemons -- ${{ matrix.platform }} && npm test -- own-host
      - uses: actions/download-artifact@v8
        with:
          name: daemons
          path: ${{ runner.temp }}/daemons
      - name: The daemon as Linux builds it
        env:
          PI_ENV_DAEMON: ${{ runner.temp }}/daemons/pi-env-${{ matrix.platform }}
        run: chmod +x "$PI_ENV_DAEMON" && npm test -- own-host --no-build

  # The relay runs only on Unix, so it and the tests run in WSL, and reach Windows through Windows' own sshd.
  windows:
    needs: build
    strategy:
      fail-fast: false
      matrix:
        default-shell:
          - C:\Windows\System32\cmd.exe
          - C:\Windows\System32\WindowsPowerShell\v1.0\powershell.exe
          - C:\Program Files\Git\bin\bash.exe
    runs-on: windows-2025
    timeout-minutes: 45
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: built
      - uses: Vampire/setup-wsl@v7
        with:
          distribution: Ubuntu-24.04
          wsl-version: 2
          additional-packages: gcc-mingw-w64-x86-64 iproute2 openssh-client procps
      - name: Make a key
        shell: wsl-bash {0}
        run: |
          mkdir -p ~/.ssh
          ssh-keygen -q -t ed25519 -N "" -f ~/.ssh/id_ed25519
          cp ~/.ssh/id_ed25519.pub key.pub
      - name: Start sshd
        env:
          DEFAULT_SHELL: ${{ matrix.default-shell }}
        run: |
          if (-not (Get-Service sshd -ErrorAction Ignore)) { Add-WindowsCapability -Online -Name OpenSSH.Server~~~~0.0.1.0 }
          Start-Service sshd
          New-NetFirewallRule -DisplayName 'sshd for WSL' -Protocol TCP -LocalPort 22 -RemoteAddress LocalSubnet
          if ($env:DEFAULT_SHELL -notlike '*cmd.exe') {
            reg add HKLM\SOFTWARE\OpenSSH /v DefaultShell /d $env:DEFAULT_SHELL /f
          }
          $keys = "$env:ProgramData\ssh\administrators_authorized_keys"
          Copy-Item key.pub $keys
          icacls $keys /inheritance:r /grant '*S-1-5-32-544:F' /grant '*S-1-5-18:F'
          Copy-Item "$env:ProgramData\ssh\ssh_host_ed25519_key.pub" host.pub
          Set-Content -NoNewline user $env:USERNAME
      - name: The suite
        shell: wsl-bash {0}
        run: |
          address=$(ip route show default | cut -d ' ' -f 3)
          echo "$address $(cut -d ' ' -f 1,2 host.pub)" > ~/.ssh/known_hosts
          destination="$(cat user)@$address"
          mkdir ~/built && tar -xzf built.tar.gz -C ~/built && cd ~/built
          PI_ENV_SSH_HOST=$destination ./node --test --test-reporter=spec tests/own-host/host.test.mjs
