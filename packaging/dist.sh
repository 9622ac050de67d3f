#!/bin/bash
# Builds archives and packages for each OS/ARCH argument. `make dist` runs it on
# Linux, and sets VERSION, LDFLAGS, NFPM, MANUAL and DIST.
set -euo pipefail
shopt -s nullglob
umask 022
root=$PWD
# With the commit's time in place of the clock's, one commit always gives the same files.
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}
export SOURCE_DATE_EPOCH VERSION CGO_ENABLED=0
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/out"

# Static programs carry their libraries, whose licences must go with them.
copy_licences() {
  local into=$1 module dir
  shift
  install -D -m 644 "$(go env GOROOT)/LICENSE" "$into/go/LICENSE"
  go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' "$@" | sort -u |
    while read -r module dir; do
      find "$dir" -maxdepth 1 -type f \( -iname 'licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' \) \
        -exec install -D -m 644 -t "$into/$module" {} +
    done
}

GOOS='' GOARCH='' go run ./packaging/vscode "$VERSION" "$work/out/gpudbg-$VERSION.vsix"

for platform; do
  export GOOS=${platform%/*} GOARCH=${platform#*/}
  name=gpudbg-$VERSION-$GOOS-$GOARCH programs=(./cmd/*) pattern='*'
  [ "$GOOS" = linux ] || name=gpucore-$VERSION-$GOOS-$GOARCH programs=(./cmd/gpucore) pattern='*gpucore*'
  tree=$work/$name doc=$work/$name/share/doc/gpudbg
  echo "building $name"
  go build -trimpath -ldflags "-s -w $LDFLAGS" -o "$tree/bin/" "${programs[@]}"
  (cd "$MANUAL" && find share -type f -name "$pattern" -exec install -D -m 644 {} "$tree/{}" \;)
  gzip -9n "$tree"/share/man/man1/*
  install -D -m 644 -t "$doc" LICENSE ./*.md
  cp -r --no-preserve=mode docs "$doc"
  copy_licences "$doc/licences" "${programs[@]}"
  find "$tree" -exec touch -d "@$SOURCE_DATE_EPOCH" {} +
  tar -C "$work" --sort=name --owner=0 --group=0 --numeric-owner -cf - "$name" | gzip -n >"$work/out/$name.tar.gz"
  if [ "$GOOS" = linux ]; then
    for format in deb rpm; do
      (cd "$tree" && "$NFPM" package --config "$root/packaging/nfpm.yaml" --packager $format --target "$work/out/" >/dev/null)
    done
  fi
done

(cd "$work/out" && sha256sum -- * | tee ../SHA256SUMS)
mkdir -p "$DIST"
mv "$work"/out/* "$work/SHA256SUMS" "$DIST"
