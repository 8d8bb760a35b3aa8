# A tag such as v0.1.0 publishes the binary, the Debian package and the image. A run by hand only builds and tries them.
name: Release

on:
  push:
    tags: ["v[0-9]*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      matrix:
        include: &machines
          - {architecture: amd64, runner: ubuntu-24.04}
          - {architecture: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    # Its C library is the oldest that the binary and the package run on.
    container: rust:1.95-bookworm
    timeout-minutes: 45
    env:
      ARCHITECTURE: ${{ matrix.architecture }}
      DEBFULLNAME: ${{ vars.DEBFULLNAME }}
      DEBEMAIL: ${{ vars.DEBEMAIL }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Build the binary
        run: cargo build --locked --release --bin skidway
      - name: Package it
        run: |
          version=$(target/release/skidway --version | cut -d' ' -f2)
          if [[ $GITHUB_REF_TYPE == tag && $GITHUB_REF_NAME != "v$version" ]]; then
              echo "The tag is $GITHUB_REF_NAME, but Cargo.toml has the version $version." >&2
              exit 1
          fi
          package=$(scripts/package-deb.sh target/release/skidway)
          install -D -m 644 -t target/files "$package"
          install -D -s -t target/archive target/release/skidway
          cp LICENSE target/archive
          tar -czf "target/files/skidway-$version-linux-$ARCHITECTURE.tar.gz" -C target/archive skidway LICENSE
      - uses: actions/upload-artifact@v4
        with:
          name: files-${{ matrix.architecture }}
          path: target/files
          if-no-files-found: error

  # On the runner itself, which has systemd and lets buildah work.
  image:
    needs: build
    strategy:
      matrix:
        include: *machines
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 15
    env:
      ARCHITECTURE: ${{ matrix.architecture }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v5
        with:
          name: files-${{ matrix.architecture }}
          path: target/files
      - name: Install the package, and try it under systemd
        run: |
          sudo apt-get update
          sudo apt-get install -y buildah busybox netcat-openbsd ./target/files/*.deb
          sudo systemctl start skidway
          skidway bench small --bootstrap-server 127.0.0.1:9092 --rate 1000 --consumers 1
          sudo systemctl stop skidway
      - name: Build the image
        run: |
          image=$(scripts/package-image.sh /usr/bin/skidway)
          buildah push "$image" "docker-archive:target/image-$ARCHITECTURE.tar:skidway:$ARCHITECTURE"
      - name: Try it under Docker
        run: |
          docker load --input "target/image-$ARCHITECTURE.tar"
          docker run --detach --name skidway --publish 127.0.0.1:9092:9092 "skidway:$ARCHITECTURE"
          timeout 60 sh -c 'until skidway topics --list; do sleep 1; done'
          skidway bench small --bootstrap-server 127.0.0.1:9092 --rate 1000 --consumers 1
          docker stop skidway
          [[ $(docker wait skidway) == 0 ]]
      - uses: actions/upload-artifact@v4
        with:
          name: image-${{ matrix.architecture }}
          path: target/image-*.tar
          if-no-files-found: error

  publish:
    if: github.event_name == 'push'
    needs: image
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
      GH_REPO: ${{ github.repository }}
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - name: Join the images under one name
        run: |
          buildah manifest create release
          for archive in image-*.tar; do
              id=$(buildah pull --quiet "docker-archive:$archive")
              buildah manifest add release "containers-storage:$id"
          done
      - name: Publish
        run: |
          tags=("${GITHUB_REF_NAME#v}")
          flags=(--verify-tag --notes "See [the changelog]($GITHUB_SERVER_URL/$GH_REPO/blob/$GITHUB_REF_NAME/CHANGELOG.md).")
          if [[ $GITHUB_REF_NAME == *-* ]]; then
              flags+=(--prerelease)
          else
              tags+=(latest)
          fi
          buildah login --username "$GITHUB_ACTOR" --password-stdin ghcr.io <<<"$GH_TOKEN"
          for tag in "${tags[@]}"; do
              # Only Docker's format has a place for the health check.
              buildah manifest push --all --format v2s2 release "docker://ghcr.io/${GH_REPO,,}:$tag"
          done
          sha256sum skidway* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" "${flags[@]}" skidway* SHA256SUMS
