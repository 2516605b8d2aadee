ARG BASE=docker.io/library/python:3.14.10-slim-trixie
# The same Python at the same path, with a C compiler.
ARG BUILD_BASE=docker.io/library/python:3.14.10-trixie

FROM ${BUILD_BASE} AS build
# 0 leaves the sidecar pure Python, which needs no compiler.
ARG COMPILED=1
# "demo" adds the sample server and its traffic.
ARG EXTRA=""
COPY . /src
RUN python -m venv --without-pip /opt/mcp-sidecar \
 && HATCH_BUILD_HOOKS_ENABLE=$COMPILED python -m pip --python /opt/mcp-sidecar/bin/python install \
      --no-cache-dir --only-binary :all: --constraint /src/requirements-dev.txt "/src[postgres${EXTRA:+,$EXTRA}]"

FROM ${BASE}
# The base ships no bytecode and a read-only container can keep none, so every start would compile the library anew.
RUN python -m compileall -q -x '/(site-packages|test|idlelib|tkinter|turtledemo|pydoc_data|ensurepip)/' \
      "$(python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')" \
 && install -d -o 65532 -g 0 -m 0770 /var/lib/mcp-sidecar
COPY --from=build /opt/mcp-sidecar /opt/mcp-sidecar
# This fails if the two bases have different Pythons.
RUN /opt/mcp-sidecar/bin/mcp-sidecar --version
# The data lies one level below the volume's root, which the sidecar may not own and so cannot make private.
ENV PATH=/opt/mcp-sidecar/bin:$PATH \
    MCP_SIDECAR_LISTEN=0.0.0.0:8080 \
    MCP_SIDECAR_ADMIN=0.0.0.0:9464 \
    MCP_SIDECAR_DATA_DIR=/var/lib/mcp-sidecar/data \
    TMPDIR=/var/lib/mcp-sidecar
# A number, because Kubernetes cannot check a name against runAsNonRoot.
USER 65532:65532
VOLUME /var/lib/mcp-sidecar
EXPOSE 8080 9464
ENTRYPOINT ["mcp-sidecar"]
CMD ["run"]
