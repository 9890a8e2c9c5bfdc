#!/bin/sh
# A --failover-hook that points SOURCE.db.example.com at the new primary. It is an example, and has not been run.
# The standby's DSN must have a full host name. Clients keep the old one for the record's 5 s, and in open connections.
set -eu
name=$FAILOVER_SOURCE.db.example.com.

nsupdate -k /etc/afterimage/dns.key <<END
server ns1.example.com
update delete $name CNAME
update add $name 5 CNAME ${FAILOVER_PRIMARY%:*}.
send
END
