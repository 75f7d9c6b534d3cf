ARG BATSIM_IMAGE=oarteam/batsim:4.0.0

FROM --platform=linux/amd64 ${BATSIM_IMAGE} AS batsim-makers

FROM python:3.11-slim AS noctule
ARG EXTRAS=cluster
COPY . /source
RUN pip install --no-cache-dir --constraint /source/constraints.txt "/source[${EXTRAS}]" \
    && install -d -m 1777 /home/noctule
ENV HOME=/home/noctule USER=noctule NUMBA_CACHE_DIR=/home/noctule/numba OMP_NUM_THREADS=1
WORKDIR /study
# Commands run as the owner of the mounted folder, so results belong to whoever called them.
ENTRYPOINT ["sh", "-c", "[ $(id -u) = 0 ] && set -- setpriv --reuid=$(stat -c %u .) --regid=$(stat -c %g .) --clear-groups \"$@\"; exec \"$@\"", "--"]
CMD ["noctule", "--help"]

FROM noctule AS with-batsim
# Its makers' image keeps Batsim and all its libraries under /nix.
COPY --from=batsim-makers /nix /nix
RUN ln -s /nix/store/*/bin/batsim /usr/local/bin/batsim && batsim --version
