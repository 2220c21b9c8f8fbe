# shellcheck shell=bash
# Cells draw charts with Chinese titles, the data-analysis example writes a workbook, and the agent's test
# raises loopback in a namespace of its own.
apt_install python3-pip python3-pandas python3-matplotlib python3-openpyxl fonts-noto-cjk iproute2
