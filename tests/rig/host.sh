#!/bin/bash
# host.sh DIR CHECKOUT BASE: as PID 1 of new namespaces, become a throwaway host's systemd.
# Its files are those under BASE, with every change kept in memory; the checkout is at /usr/src/jsvd.
set -euo pipefail
dir=$1 checkout=$2 base=$3
mount -t tmpfs tmpfs "$dir"
mkdir "$dir"/{upper,work,root}
mount -t overlay overlay -o "lowerdir=$base,upperdir=$dir/upper,workdir=$dir/work" "$dir/root"
cd "$dir/root"
for name in hosts resolv.conf; do cp --remove-destination "/etc/$name" "$dir/$name" && mv "$dir/$name" etc/; done
mkdir -p usr/src/jsvd
mount --bind -o ro "$checkout" usr/src/jsvd
mount -t proc proc proc
mount --bind -o ro proc/sys proc/sys
mount -t sysfs -o ro sysfs sys
mount -t cgroup2 cgroup2 sys/fs/cgroup
for name in run dev; do mount -t tmpfs -o mode=755 tmpfs $name; done
mount -t tmpfs tmpfs tmp
cp -a /dev/{null,zero,full,random,urandom,tty} dev/
mkdir -m 1777 dev/shm dev/pts
mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
ln -s pts/ptmx dev/ptmx

# Only the journal and empty targets: none of this machine's own services may start.
rm -rf etc/systemd/system etc/jsvd var/lib/jsvd opt/jsvd*
mkdir -p etc/systemd/system run/units
cp lib/systemd/system/systemd-journald.{service,socket} run/units/
for name in sysinit basic sockets multi-user; do echo '[Unit]' >run/units/$name.target; done
rm -rf usr/lib/systemd/system/* # which leaves room for the units of a package
echo 'Wants=systemd-journald.service sockets.target' >>run/units/multi-user.target

mkdir old
pivot_root . old
umount -l /old
mount --make-rshared /
exec env -i container=jsvd-test SYSTEMD_UNIT_PATH=/etc/systemd/system:/run/units:/usr/lib/systemd/system \
  SYSTEMD_GENERATOR_PATH=/nonexistent setpriv --bounding-set -sys_module,-sys_time,-sys_boot,-sys_rawio \
  /lib/systemd/systemd --unit=multi-user.target --log-target=journal
