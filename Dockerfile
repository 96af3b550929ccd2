FROM node:22-bookworm-slim AS node

FROM python:3.12-slim-bookworm AS build
COPY --from=node /usr/local/bin/node /usr/local/bin/
COPY --from=node /usr/local/lib/node_modules/npm /usr/local/lib/node_modules/npm
RUN ln -s ../lib/node_modules/npm/bin/npm-cli.js /usr/local/bin/npm
COPY . /source
RUN python -m venv /opt/nbflow && /opt/nbflow/bin/pip install --no-cache-dir '/source[all]'

FROM python:3.12-slim-bookworm
RUN apt-get update \
    && apt-get install -y --no-install-recommends graphviz tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 50000 nbflow \
    && install -d -o nbflow -g nbflow /project /project/dags /project/output
COPY --from=build /opt/nbflow /opt/nbflow
ENV PATH=/opt/nbflow/bin:$PATH NBFLOW_HOME=/project
USER 50000
WORKDIR /project
# Something must reap the processes that tasks leave behind.
ENTRYPOINT ["tini", "--"]
CMD ["nbflow", "--help"]
