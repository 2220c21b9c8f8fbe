# Python with what a model reaches for when it is asked about data. BASE may be any Debian that has pip.
ARG BASE=python:3.13-slim
FROM $BASE

# The fonts let a chart show Chinese, Japanese and Korean.
RUN apt-get update \
 && apt-get install -y --no-install-recommends fonts-noto-cjk git jq sqlite3 unzip \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb

RUN python3 -m pip install --no-cache-dir --break-system-packages --root-user-action ignore \
    numpy pandas scipy statsmodels scikit-learn sympy networkx \
    matplotlib seaborn plotly pillow \
    pyarrow duckdb openpyxl xlrd python-docx python-pptx pypdf reportlab \
    beautifulsoup4 lxml pyyaml requests

# Code that was written for E2B calls its working directory /home/user.
RUN ln -s /box /home/user
