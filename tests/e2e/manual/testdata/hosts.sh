#!/bin/bash
# Makes hosts, each with its own network and its own /etc, /usr, /var and /run, and installs the package on each.
# It runs as the first process of new namespaces, so nothing of it outlasts the test or shows on the machine.
#
#   hosts.sh FOLDER PACKAGE HOST...
set -euo pipefail
[ $$ = 1 ]
folder=$1 package=$2
shift 2
ip link set lo up
ip link add lan up type bridge
mkdir "$folder/layers"
mount -t tmpfs tmpfs "$folder/layers"
names=$(n=0; for host; do echo "10.9.0.$((++n)) $host"; done)

n=0
for host; do
  n=$((n + 1))
  unshare --mount --net --uts sleep 1d &
  holder=$!
  until [ "$(cat /proc/$holder/comm)" = sleep ]; do sleep 0.01; done
  echo $holder >"$folder/$host.pid"
  ip link add "to-$host" up master lan type veth peer name eth0 netns $holder
  nsenter --target $holder --mount --net --uts bash -euo pipefail <<EOF
    hostname $host
    ip link set lo up
    ip link set eth0 up
    ip address add 10.9.0.$n/24 dev eth0
    for top in etc usr var; do
      layer=$folder/layers/$host/\$top
      mkdir -p \$layer/upper \$layer/work
      mount -t overlay overlay -o lowerdir=/\$top,upperdir=\$layer/upper,workdir=\$layer/work /\$top
    done
    mount -t tmpfs -o mode=755 tmpfs /run
    rm -f /etc/hosts
    printf '127.0.0.1 localhost\n%s\n' '$names' >/etc/hosts
    mkdir $folder/$host
    getent passwd mysql >/dev/null || useradd --system mysql
    dpkg --no-triggers --install $package
EOF
done
touch "$folder/ready"
wait
