#!/usr/bin/env bash
# Usage: package.sh amd64|arm64, from the checkout's root.
# Builds a portable binary, and from it a Debian package in the build folder.
set -euo pipefail
umask 022
architecture=$1
built=${CARGO_TARGET_DIR:-target}
read -ra cargo <<<"${CARGO:-cargo}"

# Left alone, whisper.cpp is compiled for this very processor. Its build script does not notice these variables, but
# it does run again when bindgen's changes.
export GGML_NATIVE=OFF BINDGEN_EXTRA_CLANG_ARGS=-DMAESTRO_PORTABLE
case $architecture in
amd64)
    machine=x86_64
    export GGML_SSE42=ON GGML_AVX=ON GGML_AVX2=ON GGML_BMI2=ON GGML_FMA=ON GGML_F16C=ON
    ;;
arm64)
    machine=aarch64
    export GGML_CPU_ARM_ARCH=armv8-a
    ;;
*)
    echo "error: the architecture must be amd64 or arm64" >&2
    exit 1
    ;;
esac

target=() emulator=()
if [[ $architecture != "$(dpkg --print-architecture)" ]]; then
    triple=$machine-unknown-linux-gnu
    if [[ ! -d $(rustc --print target-libdir --target "$triple") ]]; then
        echo "error: Rust lacks this target; run 'rustup target add $triple'" >&2
        exit 1
    fi
    variable=CARGO_TARGET_${triple^^}_LINKER
    export "${variable//-/_}=$machine-linux-gnu-gcc"
    export PKG_CONFIG_ALLOW_CROSS=1 PKG_CONFIG_LIBDIR=/usr/lib/$machine-linux-gnu/pkgconfig
    target=(--target "$triple") emulator=("qemu-$machine")
fi
release=$built/${triple:-}/release
"${cargo[@]}" build --locked --release -p maestro "${target[@]}"

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
chmod 755 "$stage"
share=$stage/usr/share
install -D "$release/maestro" "$stage/usr/bin/maestro"
maestro() { "${emulator[@]}" "$stage/usr/bin/maestro" "$@"; }
keep() { install -D --mode=644 /dev/stdin "$1"; }

maestro completions bash | keep "$share/bash-completion/completions/maestro"
maestro completions zsh | keep "$share/zsh/vendor-completions/_maestro"
maestro completions fish | keep "$share/fish/vendor_completions.d/maestro.fish"
maestro man "$share/man/man1"
gzip -9n "$share"/man/man1/*
models=${MAESTRO_MODELS_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/maestro/models}
maestro models pull
keep "$share/maestro/silero_vad.onnx" <"$models/silero_vad.onnx"
keep "$share/doc/maestro/copyright" <gateway/packaging/copyright
cp -r README.md docs "$share/doc/maestro"
tar --create --exclude={.maestro,.env,.venv,__pycache__} examples/bank | tar --extract --no-same-permissions -C "$share/maestro"
keep "$stage/lib/systemd/system/maestro.service" <gateway/packaging/maestro.service
keep "$stage/etc/default/maestro" <gateway/packaging/default
install --directory --mode=700 "$stage/etc/maestro/credentials"

version=$(maestro --version | cut -d' ' -f2)
libc=$(grep --text --only-matching 'GLIBC_2\.[0-9]*' "$stage/usr/bin/maestro" | sort --version-sort | tail -1)
sed -e "s/@VERSION@/$version/; s/@ARCHITECTURE@/$architecture/; s/@LIBC@/${libc#GLIBC_}/" \
    -e "s/@SIZE@/$(du --summarize -k "$stage" | cut -f1)/" gateway/packaging/control | keep "$stage/DEBIAN/control"
install gateway/packaging/{postinst,prerm} "$stage/DEBIAN"
echo /etc/default/maestro >"$stage/DEBIAN/conffiles"
dpkg-deb --root-owner-group -z3 --build "$stage" "$built/maestro_${version}_$architecture.deb"
