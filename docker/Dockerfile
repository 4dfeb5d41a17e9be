# From the repository's root: docker build -f docker/Dockerfile -t findthings .
FROM python:3.14-trixie AS build
RUN python -m venv /opt/findthings
ENV PATH=/opt/findthings/bin:$PATH PIP_NO_CACHE_DIR=1
COPY requirements*.txt ./
# PyPI's torch brings several gigabytes of CUDA with it.
RUN pip install --index-url https://download.pytorch.org/whl/cpu --constraint requirements.txt --no-deps torch \
 && pip install --requirement requirements.txt --requirement requirements-graph-cut.txt
COPY . /source
RUN pip install --no-deps /source

FROM python:3.14-slim-trixie
RUN useradd --uid 10001 --create-home findthings \
 && install -d -o findthings /data /home/findthings/.cache
COPY --from=build /opt/findthings /opt/findthings
ENV PATH=/opt/findthings/bin:$PATH FT_HOME=/data
USER 10001
WORKDIR /home/findthings
EXPOSE 8000
ENTRYPOINT ["findthings"]
CMD ["web", "--host", "0.0.0.0", "--port", "8000"]
