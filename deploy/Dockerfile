# From the root of a clone: docker build -f deploy/Dockerfile -t formrelay .
FROM python:3.11-slim-bookworm

# For PDF reports in every writing system.
RUN apt-get update \
    && apt-get install -y --no-install-recommends fonts-noto-core fonts-noto-cjk \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml README.md LICENSE /source/
COPY src /source/src
RUN pip install --no-cache-dir "/source[postgres,s3]" \
    && useradd --system --uid 10001 formrelay \
    && install -d -o formrelay -m 700 /data

USER formrelay
ENV FORMRELAY_DATA_DIR=/data FORMRELAY_HOST=0.0.0.0
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["formrelay"]
CMD ["serve"]
