# scripts/dist runs this in a folder that it has filled.
name: afterimage
arch: ${ARCH}
version: ${VERSION}
section: database
maintainer: The afterimage project
homepage: https://github.com/afterimage-db/afterimage
description: |
  Standby and audit trail of a MySQL or MariaDB server
  An agent beside the source ships its binary log. A mirror archives it, applies
  it to a standby in commit order, and records who changed what.
umask: 0o022
contents:
  - {src: afterimage, dst: /usr/bin/afterimage, file_info: {mode: 0o755}}
  - {src: configs/mirror.yaml, dst: /etc/afterimage/mirror.yaml, type: config|noreplace}
  - {src: configs/agent.yaml, dst: /etc/afterimage/agent.yaml, type: config|noreplace}
  - {src: configs/systemd/*.service, dst: /usr/lib/systemd/system/}
  - {src: configs/alerts.yaml, dst: /usr/share/afterimage/alerts.yaml}
  - {src: configs/finance.yaml, dst: /usr/share/afterimage/finance.yaml}
  - {src: configs/haproxy.cfg, dst: /usr/share/afterimage/haproxy.cfg}
  - {src: configs/hooks/*, dst: /usr/share/afterimage/hooks/}
  - {src: docs, dst: /usr/share/doc/afterimage, type: tree}
  - {src: man/*, dst: /usr/share/man/man1/}
  - {src: completion.bash, dst: /usr/share/bash-completion/completions/afterimage}
  - {src: completion.fish, dst: /usr/share/fish/vendor_completions.d/afterimage.fish}
  - {src: completion.zsh, dst: /usr/share/zsh/vendor-completions/_afterimage, packager: deb}
  - {src: completion.zsh, dst: /usr/share/zsh/site-functions/_afterimage, packager: rpm}
scripts:
  postinstall: packaging/postinstall
  preremove: packaging/preremove
overrides:
  deb: {depends: [passwd]}
  rpm: {depends: [shadow-utils]}
