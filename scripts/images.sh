#!/usr/bin/env bash
# Builds REGISTRY/isotune-operator:TAG and REGISTRY/isotune-runner:TAG. With TRITON=1 it builds
# REGISTRY/isotune-runner-triton:TAG too, which has PyTorch and Triton.
#
#   scripts/images.sh [operator] [runner] [runner-triton]
#
# Settings come from the environment; docs/tasks/install-in-a-cluster.md lists them.
set -euo pipefail
cd "$(dirname "$0")/.."

fail() { echo "images: $1" >&2; exit "${2:-1}"; }

REGISTRY=${REGISTRY:-localhost}
REGISTRY=${REGISTRY%/}
TAG=${TAG:-$(sed -n 's/^appVersion: "\(.*\)"/\1/p' charts/isotune/Chart.yaml)}
BASE=${BASE:-}
CUDA=${CUDA:-12}
PUSH=${PUSH:-0}
ENGINE=${ENGINE:-}
case ${TRITON:-0} in
    0) [ $# -gt 0 ] || set -- operator runner ;;
    1) [ $# -gt 0 ] || set -- operator runner runner-triton ;;
    *) fail "TRITON must be 0 or 1, not '$TRITON'" 2 ;;
esac

case $CUDA in 12 | 13) ;; *) fail "CUDA must be 12 or 13, not '$CUDA'" 2 ;; esac
case $PUSH in 0 | 1) ;; *) fail "PUSH must be 0 or 1, not '$PUSH'" 2 ;; esac
case $ENGINE in '' | docker | podman | buildah) ;; *) fail "ENGINE must be docker, podman or buildah, not '$ENGINE'" 2 ;; esac
[[ $TAG =~ ^[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}$ ]] || fail "TAG may hold only letters, digits, '_', '.' and '-', not '$TAG'" 2
[[ $REGISTRY =~ ^[A-Za-z0-9.-]+(:[0-9]+)?(/[a-z0-9._-]+)*$ ]] || fail "REGISTRY must look like registry.example.com/team, not '$REGISTRY'" 2
[ "$PUSH/$REGISTRY" != 1/localhost ] || fail "PUSH=1 needs REGISTRY, such as REGISTRY=registry.example.com/team" 2
for image; do
    case $image in operator | runner | runner-triton) ;; *) fail "the images are operator, runner and runner-triton, not '$image'" 2 ;; esac
done

# Being installed is not enough: docker is often a client with no engine behind it.
for candidate in ${ENGINE:-docker podman buildah} ''; do
    [ -n "$candidate" ] || fail "no working ${ENGINE:-docker, podman or buildah} was found; install or start one"
    if "$candidate" info >/dev/null 2>&1; then ENGINE=$candidate; break; fi
done

private=$(mktemp -d)
trap 'rm -rf "$private"' EXIT

# How this machine reaches its package mirrors. Settings that name its own files stay behind.
pip_settings=$(python3 -m pip config list 2>/dev/null || true)
pip_setting() {
    local scope value
    for scope in :env: install global; do
        value=$(sed -n "s/^$scope\.$1='\(.*\)'\$/\1/p" <<<"$pip_settings")
        if [ -n "$value" ]; then echo "${value//\\n/ }"; return; fi
    done
}
secrets=(--secret "id=pip,src=$private/pip" --secret "id=apt,src=$private/apt")
echo '[global]' >"$private/pip"
for key in index-url extra-index-url trusted-host proxy timeout default-timeout retries; do
    value=$(pip_setting "$key" | sed -E 's#(^| )(file:|/)[^ ]*##g; s/^ +//')
    [ -z "$value" ] || echo "$key = $value" >>"$private/pip"
done
ca=$(pip_setting cert)
ca=${ca:-${REQUESTS_CA_BUNDLE:-${SSL_CERT_FILE:-}}}
if [ -f "$ca" ]; then
    secrets+=(--secret "id=ca,src=$ca")
    echo 'cert = /run/secrets/ca' >>"$private/pip"
fi
apt-config dump 2>/dev/null | grep -E '^Acquire::(Check-|Retries|https?::Proxy )' >"$private/apt" || true

have() {
    if [ "$ENGINE" = buildah ]; then buildah inspect --type image "$1"; else "$ENGINE" image inspect "$1"; fi >/dev/null 2>&1
}

# A base for machines that reach Debian's packages but no image registry.
bootstrap() {
    BASE=localhost/isotune-base:bookworm
    have "$BASE" && return
    command -v mmdebstrap >/dev/null || fail "bootstrapping a base image needs mmdebstrap; install it, or set BASE"
    # shellcheck disable=SC2016  # mmdebstrap runs the hook, with the new root as $1.
    mmdebstrap --variant=apt --include=python3-venv,ca-certificates --aptopt="$private/apt" \
        --dpkgopt='path-exclude=/usr/share/man/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
        --customize-hook='cd "$1/etc" && rm apt/apt.conf.d/99mmdebstrap && : >resolv.conf && : >hostname' \
        bookworm "$private/root.tar"
    printf '%s\n' 'FROM scratch' 'ADD root.tar /' \
        'ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin' >"$private/Dockerfile"
    "$ENGINE" build --tag "$BASE" "$private"
}

if [ -z "$BASE" ]; then
    BASE=$(sed -n 's/^ARG BASE=//p' operator/Dockerfile)
    if ! have "$BASE" && ! "$ENGINE" pull "$BASE"; then
        echo "images: can't pull $BASE, so the base is bootstrapped from Debian's packages" >&2
        BASE=bootstrap
    fi
fi
[ "$BASE" != bootstrap ] || bootstrap

build() {
    local options=(--network host --build-arg "BASE=$BASE" "${secrets[@]}")
    [ "$ENGINE" = docker ] || options+=(--layers)
    case $1 in
        operator) options+=(--file operator/Dockerfile) ;;
        runner) options+=(--file runner-image/Dockerfile --build-arg "CUDA=$CUDA") ;;
        runner-triton)
            # Each names its own release of Triton. PyPI's 2.10 is the last PyTorch for CUDA 12.
            local torch=2.13.0
            [ "$CUDA" = 13 ] || torch=2.10.0
            options+=(--file runner-image/Dockerfile --build-arg "CUDA=$CUDA")
            options+=(--build-arg EXTRAS=triton --build-arg "PINS=torch==$torch")
            ;;
    esac
    DOCKER_BUILDKIT=1 "$ENGINE" build "${options[@]}" --tag "$REGISTRY/isotune-$1:$TAG" . 2>&1 |
        while IFS= read -r line; do echo "[$1] $line"; done
}

# pip keeps one core busy, so the builds go side by side.
builds=()
for image; do
    build "$image" &
    builds+=($!)
done
failed=0
for pid in "${builds[@]}"; do wait "$pid" || failed=1; done
[ $failed = 0 ] || fail "a build failed; its output is above"

for image; do
    [ "$PUSH" = 0 ] || "$ENGINE" push "$REGISTRY/isotune-$image:$TAG"
    echo "$REGISTRY/isotune-$image:$TAG"
done
