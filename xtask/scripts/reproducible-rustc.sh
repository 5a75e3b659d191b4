#!/bin/sh
# A RUSTC_WRAPPER that makes eBPF output independent of where the sources are.
set -eu

case " $* " in
*" --target bpfel-unknown-none "*) ;;
*) exec "$@" ;;
esac

# Cargo's `-C metadata` hashes the standard library's folder and the registry's address, and ends
# up in every symbol name. A package's name and version tell crates apart just as well.
package=${CARGO_PKG_NAME:-}-${CARGO_PKG_VERSION:-}
for argument; do
    shift
    case $argument in metadata=*) argument=metadata=$package ;; esac
    set -- "$@" "$argument"
done

# The last match wins. The project's own files have relative paths and keep them, so the linker
# finds their text and the verifier's log can quote it.
exec "$@" "--remap-path-prefix=$(pwd -P)=." "--remap-path-prefix=${CARGO_MANIFEST_DIR:-/none}=$package"
