FROM debian
RUN apt-get update \
 && apt-get install -y --no-install-recommends python3-pytest \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb
RUN pip install --no-cache-dir --break-system-packages six
ENV PYTHONDONTWRITEBYTECODE=1 PYTEST_ADDOPTS="-p no:cacheprovider"
