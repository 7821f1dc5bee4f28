# From the repository's root: docker build -f deploy/Dockerfile -t tailgate .
FROM python:3.11-slim AS build
COPY . /source
RUN python -m venv /opt/tailgate
RUN /opt/tailgate/bin/pip install --no-cache-dir --constraint /source/constraints.txt "/source[cluster]"

FROM python:3.11-slim
RUN useradd --uid 10001 --no-create-home --home-dir /data tailgate && install -d -o tailgate /data
COPY --from=build /opt/tailgate /opt/tailgate
ENV PATH=/opt/tailgate/bin:$PATH HOME=/data PYTHONUNBUFFERED=1
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8501 4318 4317
HEALTHCHECK --interval=30s --timeout=10s --start-period=120s CMD ["python", "-c", "import httpx; httpx.get('http://127.0.0.1:8501/healthz', trust_env=False).raise_for_status()"]
ENTRYPOINT ["tailgate"]
CMD ["serve", "--host", "0.0.0.0"]
