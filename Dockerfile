# The web page and API, on the CPU. See docs/web.md.
FROM python:3.14-slim
RUN --mount=target=/source pip install --no-cache-dir "/source[web]"
USER 65534:65534
EXPOSE 8000
HEALTHCHECK CMD ["python", "-c", "from http.client import HTTPConnection as C; c = C('127.0.0.1', 8000); c.request('GET', '/health'); assert c.getresponse().status == 200"]
ENTRYPOINT ["mattekit", "serve", "--host", "0.0.0.0"]
