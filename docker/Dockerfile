# One image for every party and process. DJANGO_SETTINGS_MODULE and the command choose among them.
FROM python:3.11-slim-bookworm AS build
WORKDIR /source
COPY requirements.lock .
RUN python -m venv /opt/ppsr && /opt/ppsr/bin/pip install --no-cache-dir --requirement requirements.lock
COPY . .
RUN /opt/ppsr/bin/pip install --no-cache-dir --no-deps .

FROM python:3.11-slim-bookworm
# Training needs OpenMP, which the wheel of `implicit` does not bring along.
RUN apt-get update && apt-get install --yes --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/ppsr /opt/ppsr
# All state is in PostgreSQL, so only /tmp and the volume at /carry-over need be writable.
ENV PATH=/opt/ppsr/bin:$PATH HOME=/tmp PYTHONUNBUFFERED=1
RUN useradd --uid 10001 --no-create-home --home-dir /tmp --shell /usr/sbin/nologin ppsr
# A new volume takes this owner. Any user's restore may list it, but not read its files.
RUN install --directory --owner=10001 --mode=755 /carry-over
USER 10001
EXPOSE 8000
CMD ["ppsr", "--help"]
