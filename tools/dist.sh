#!/usr/bin/env bash
# Builds the command's archives and their checksums in dist/. Needs tar, and zip for Windows.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
go=${GO:-go}

if ! command -v zip >/dev/null; then
	echo "tools/dist.sh: zip is not installed" >&2
	exit 1
fi
release=$("$go" run ./tools/kete version | awk 'NR == 1 { print $2 }' | tr -d ,)
rm -rf dist
mkdir dist
for platform in linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64; do
	name=kete-$release-${platform/\//-}
	CGO_ENABLED=0 GOOS=${platform%/*} GOARCH=${platform#*/} "$go" build -trimpath -o "dist/$name/" ./tools/kete
	cp -R README.md docs "dist/$name/"
	if [[ $platform == windows/* ]]; then
		(cd dist && zip -qr "$name.zip" "$name")
	else
		tar -C dist -czf "dist/$name.tar.gz" "$name"
	fi
	rm -r "dist/$name"
done
cd dist
if command -v sha256sum >/dev/null; then
	sha256sum kete-* >SHA256SUMS
else
	shasum -a 256 kete-* >SHA256SUMS
fi
cat SHA256SUMS
