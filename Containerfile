# An image for places of the kinds `container` and `kubernetes`. See docs/place-kinds.md.
#
#   podman build -f Containerfile -t neta-worker .
#
# Add your project's own tools with PACKAGES, or in an image that starts FROM this one.
ARG BASE=docker.io/library/node:24-bookworm-slim
FROM ${BASE}

ARG PACKAGES=""
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates git procps python3 python3-venv ripgrep ${PACKAGES} \
 && rm -rf /var/lib/apt/lists/*

# npm packages: each agent, and its ACP bridge if it has one.
ARG AGENTS="@anthropic-ai/claude-code @agentclientprotocol/claude-agent-acp@0.101.0 @openai/codex @agentclientprotocol/codex-acp@2.13.0"
RUN if [ -n "${AGENTS}" ]; then npm install --global --no-audit --no-fund ${AGENTS} && npm cache clean --force; fi

COPY pyproject.toml README.md requirements.lock /tmp/neta/
COPY neta /tmp/neta/neta
COPY roles /tmp/neta/roles
COPY flavors /tmp/neta/flavors
RUN python3 -m venv /opt/neta \
 && /opt/neta/bin/pip install --no-cache-dir --constraint /tmp/neta/requirements.lock /tmp/neta \
 && ln -s /opt/neta/bin/neta /opt/neta/bin/neo /usr/local/bin/ \
 && rm -rf /tmp/neta

# A place's volume is mounted at /neta, so the agents' logins and conversations outlast a container.
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /neta/home --shell /bin/bash worker \
 && install -d -o worker -g worker /neta /neta/home /neta/data
ENV HOME=/neta/home NETA_DIR=/neta/data LANG=C.UTF-8
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /neta
