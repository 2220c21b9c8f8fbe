# shellcheck shell=bash
while read -r room; do
	echo $((${room%.*} < 21))
done
