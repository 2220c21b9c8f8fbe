#!/bin/bash
# Makes $1 a small root from this machine's own programs, and packs it as $1.tar.
set -euo pipefail
umask 022
root=$1
mkdir -p "$root"/{etc,usr/{bin,lib,lib64}}
for link in bin lib lib64; do ln -s "usr/$link" "$root/$link"; done
printf 'root:x:0:0::/:/bin/sh\nuser:x:1000:1000::/tmp:/bin/sh\n' >"$root/etc/passwd"
printf '127.0.0.1 localhost\n' >"$root/etc/hosts"

programs=(/usr/bin/{python3,bash,sh,cat,chmod,cp,date,dd,env,false,grep,head,id,ln,ls,mkdir,mkfifo,mv,readlink,rm,sed,seq,setsid,sleep,sort,stty,tail,touch,tr,true,wc,yes})
stdlib=$(/usr/bin/python3 -I -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')
mapfile -t libraries < <(ldd "${programs[@]}" "$stdlib"/lib-dynload/*.so | grep -o '/[^ ]* (0x' | cut -d' ' -f1 | sort -u)
# Threads load libgcc when they exit.
libraries+=(/usr/lib/*-linux-gnu/libgcc_s.so.1)
for file in "${programs[@]}" "${libraries[@]}"; do
	mkdir -p "$root${file%/*}"
	cp -pL "$file" "$root$file"
done
tar -C / -c --exclude=test --exclude='config-*' --exclude=sitecustomize.py "${stdlib#/}" usr/lib/locale/C.utf8 | tar -C "$root" -x
tar -C "$root" -cf "$root.tar" .
