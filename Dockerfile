FROM python:3.12-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY shared shared
COPY web web
COPY worker worker
RUN python -m venv /opt/turnlane && /opt/turnlane/bin/pip install --no-cache-dir --only-binary :all: -c constraints.txt .

FROM python:3.12-slim
RUN useradd --uid 10001 --create-home turnlane
COPY --from=build /opt/turnlane /opt/turnlane
ENV PATH=/opt/turnlane/bin:$PATH PYTHONUNBUFFERED=1
USER 10001
# A turnlane.toml here is read, with the modules beside it.
WORKDIR /agents
EXPOSE 8750
CMD ["turnlane", "web", "--host", "0.0.0.0", "--port", "8750"]
