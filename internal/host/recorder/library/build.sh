#!/bin/sh
# Builds the library for each machine into DIR. The results are kept in the repository,
# so that Go alone builds gpudbg; a test checks that they are those of this source.
set -eu
out=$(realpath "$1")
cd "$(dirname "$0")"
stubs=$(mktemp -d)
trap 'rm -r "$stubs"' EXIT
for machine in amd64:x86_64 arm64:aarch64; do
	compile="clang-22 --target=${machine#*:}-linux-gnu -shared -fPIC -nostdlib -fuse-ld=lld"
	# Before glibc 2.34, each of these had some of the functions.
	for needed in libc.so.6 libdl.so.2 libpthread.so.0; do
		$compile -xc /dev/null -Wl,-soname,$needed -o "$stubs/$needed"
	done
	extra=
	[ "${machine%:*}" = amd64 ] || extra=-mno-outline-atomics
	$compile $extra -std=gnu23 -O2 -ffreestanding -fvisibility=hidden -ftls-model=initial-exec -fasynchronous-unwind-tables \
		-fno-strict-aliasing -fno-ident -flto -Wall -Wextra -Werror -Wno-dangling-else ./*.c "$stubs"/* \
		-Wl,-Bsymbolic,--strip-all,--hash-style=gnu,--eh-frame-hdr,-z,start-stop-visibility=hidden -o "$stubs/.out"
	llvm-objcopy-22 --remove-section .comment "$stubs/.out" "$out/${machine%:*}.so"
	chmod 644 "$out/${machine%:*}.so"
done
