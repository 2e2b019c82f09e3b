# Any Debian-like base with Python 3.11 or newer and its venv module will do.
ARG BASE_IMAGE=python:3.13-slim

FROM ${BASE_IMAGE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src
COPY requirements.txt ./
# --no-deps, so that nothing outside the lock gets in. `pip check` below finds what the lock lacks.
RUN python3 -m venv /opt/fsmcp \
 && /opt/fsmcp/bin/pip install --quiet --no-compile --no-deps -r requirements.txt
COPY pyproject.toml README.md ./
COPY src ./src
# A read-only root cannot cache bytecode, so every start would compile it again. Hashes outlive rewritten file times.
RUN /opt/fsmcp/bin/pip install --quiet --no-compile --no-deps . \
 && /opt/fsmcp/bin/pip check \
 && /opt/fsmcp/bin/pip uninstall --quiet --yes pip setuptools \
 && /opt/fsmcp/bin/python -m compileall -q -j0 --invalidation-mode unchecked-hash /opt/fsmcp/lib

# Only the language data is needed, since the wheel brings Tesseract itself. Add packages here for other languages.
FROM ${BASE_IMAGE} AS languages
RUN apt-get update -qq \
 && apt-get install -y -qq --no-install-recommends tesseract-ocr-eng \
 && mkdir /tessdata \
 && cp /usr/share/tesseract-ocr/*/tessdata/*.traineddata /tessdata/

FROM ${BASE_IMAGE}
# The official Python images ship their standard library without bytecode.
RUN python3 -m compileall -q -j0 -x '/(test|tests|idlelib|lib2to3|site-packages)/' \
      "$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')" \
 && groupadd --gid 1000 fsmcp \
 && useradd --uid 1000 --gid 1000 --no-create-home --home-dir /nonexistent --shell /usr/sbin/nologin fsmcp \
 && install -d -o 1000 -g 1000 /data
COPY --from=build /opt/fsmcp /opt/fsmcp
COPY --from=languages /tessdata /usr/share/tessdata
ENV PATH=/opt/fsmcp/bin:/usr/local/bin:/usr/bin:/bin HOST=0.0.0.0 BASE_DATA_DIR=/data
# A number, because Kubernetes cannot check runAsNonRoot against a name.
USER 1000:1000
EXPOSE 8080
ENTRYPOINT ["fsmcp"]
CMD ["serve"]
