#!/usr/bin/env bash
# Usage: prepare.sh run|test, from the checkout's root.
# Checks the versions of Rust and, for the tests, Node.js, and installs the system packages that are missing.
set -euo pipefail

apt_packages=(build-essential ca-certificates cmake espeak-ng libasound2-dev libclang-dev pkg-config python3 python3-pip)
brew_packages=(cmake espeak-ng pkgconf python3)
if [[ $1 == test ]]; then
    apt_packages+=(asterisk-core-sounds-en{,-wav} chromium flite openssl pocketsphinx-testdata postgresql python3-venv sox)
    apt_packages+=(libasound2-plugins procps pulseaudio pulseaudio-utils systemd)
    brew_packages+=(sox)
fi

fail() {
    echo "error: $1" >&2
    exit 1
}

# Usage: require NAME NEEDED FOUND ADVICE
require() {
    printf '%s\n' "$2" "$3" | sort --version-sort --check=quiet ||
        fail "$1 $2 or newer is needed, and this machine has ${3:-none}; $4"
}

install_by_apt() {
    local missing=() as_root=()
    for package in "${apt_packages[@]}"; do
        [[ $(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    if ((EUID)); then
        command -v sudo >/dev/null || fail "there is no sudo; as root, run: apt-get install ${missing[*]}"
        echo "Using sudo to install missing packages with apt: ${missing[*]}"
        as_root=(sudo)
    else
        echo "Installing missing packages with apt: ${missing[*]}"
    fi
    "${as_root[@]}" apt-get update
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends "${missing[@]}"
}

install_by_homebrew() {
    echo "Set-up with Homebrew is untested, and some tests need recordings that only Debian packages."
    for package in "${brew_packages[@]}"; do
        brew list "$package" >/dev/null 2>&1 || brew install "$package"
    done
}

require Rust "$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)" \
    "$(rustc --version 2>/dev/null | cut -d' ' -f2)" "install or update it with rustup"
if [[ $1 == test ]]; then
    require Node.js "$(sed -n 's/.*"node": ">=\(.*\)".*/\1/p' tests/package.json)" \
        "$(node --version 2>/dev/null | tr -d v)" "get it from nodejs.org"
fi
if command -v dpkg-query >/dev/null && command -v apt-get >/dev/null; then
    install_by_apt
elif command -v brew >/dev/null; then
    install_by_homebrew
else
    echo "There is neither apt nor Homebrew. Going on as if you had the likes of Debian's: ${apt_packages[*]}"
fi
