FROM python:3.15-slim AS build
COPY pyproject.toml README.md LICENSE /source/
COPY src /source/src
RUN python -m venv /opt/backscroll && /opt/backscroll/bin/pip install --no-cache-dir /source

FROM python:3.15-slim
COPY --from=build /opt/backscroll /opt/backscroll
# A new volume takes its owner from the folder that it covers.
RUN useradd --create-home --uid 1000 backscroll && install -d -o backscroll -g backscroll /data /models
ENV PATH=/opt/backscroll/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    BACKSCROLL_HOME=/data \
    XDG_CACHE_HOME=/models \
    TIKTOKEN_CACHE_DIR=/models/tiktoken \
    LISTEN_HOST=0.0.0.0
USER backscroll
WORKDIR /data
VOLUME ["/data", "/models"]
ENTRYPOINT ["backscroll"]
CMD ["run"]
