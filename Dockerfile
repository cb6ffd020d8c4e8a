# The gateway as a container. examples/docker has a Compose service for it.
FROM python:3.11-slim AS build
# Add ",camera" to watch cameras.
ARG EXTRAS=gateway
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY src src
RUN python -m venv /opt/edgewarden && /opt/edgewarden/bin/pip install --no-cache-dir ".[${EXTRAS}]"

FROM python:3.11-slim
COPY --from=build /opt/edgewarden /opt/edgewarden
RUN useradd --system --uid 8470 edgewarden \
    && install --directory --owner edgewarden --mode 700 /var/lib/edgewarden /var/cache/edgewarden
USER edgewarden
ENV PATH=/opt/edgewarden/bin:$PATH NUMBA_CACHE_DIR=/var/cache/edgewarden
VOLUME ["/var/lib/edgewarden", "/var/cache/edgewarden"]
EXPOSE 8470

# The first start compiles the detectors for the machine, which takes minutes on a small one.
HEALTHCHECK --start-period=10m CMD ["python", "-c", "import os, urllib.request as web; web.urlopen(web.Request('http://127.0.0.1:8470/healthz', headers={'Authorization': 'Bearer ' + os.environ['EDGEWARDEN_TOKEN']}))"]
ENTRYPOINT ["edgewarden"]
CMD ["watch", "--config", "/etc/edgewarden/site.toml", "--state", "/var/lib/edgewarden", "--listen", "0.0.0.0:8470"]
