#!/bin/sh
# A --failover-hook that makes the new primary the only writer in ProxySQL. It is an example, and has not been run.
# The option file has the host, port, user and password of ProxySQL's admin interface.
set -eu
writers=10
host=${FAILOVER_PRIMARY%:*} port=${FAILOVER_PRIMARY##*:}

mysql --defaults-extra-file=/etc/afterimage/proxysql.cnf <<END
DELETE FROM mysql_servers WHERE hostgroup_id = $writers;
INSERT INTO mysql_servers (hostgroup_id, hostname, port) VALUES ($writers, '$host', $port);
LOAD MYSQL SERVERS TO RUNTIME;
SAVE MYSQL SERVERS TO DISK;
END
