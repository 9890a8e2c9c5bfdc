# Settings of `afterimage mirror`. Each is named like its flag; see afterimage-mirror(1).
# What is commented out shows the default, or an example where there is none.

# Encrypts all that the mirror stores, also what it has already. The first start makes the key.
# Keep a copy away from this host, as the data is lost without it. A cluster's nodes have the same one.
# The package turns this on in a new installation, and never in an upgrade.
#data-key: /etc/afterimage/keys/data.key
# To change the key, name a new file above, and the old one here.
#old-data-key: /etc/afterimage/keys/old.key

# Archives, trails, users and keys. The first start writes admin.token here.
data: /var/lib/afterimage

# Keeps a copy of all on an S3 server, seconds behind. Its AWS_* credentials go in /etc/afterimage/mirror.env.
#bucket: s3://example-dr/afterimage
#bucket-endpoint: https://s3.example.com
# Nobody can delete or change an object for this long. The bucket must have Object Lock.
#bucket-lock: 7y
# How much log and how many snapshots stay on this disk too. The default is half of it.
#cache-size: 200GB
# Fills an empty data folder from the bucket, in place of a lost mirror.
#recover: false

# Where agents connect, always over TLS. For agents on other hosts, use 0.0.0.0:7070, as a new installation does.
#listen: 127.0.0.1:7070

# The console, the API and /metrics. Off loopback it needs a certificate, or behind-proxy.
#http: 127.0.0.1:7080
#http-cert: /etc/afterimage/http.pem
#http-key: /etc/afterimage/http.key
#behind-proxy: false

# Single sign-on through an OpenID Connect provider. Register the console's URL there, with /sso/callback.
#sso-issuer: https://login.example.com/realms/staff
#sso-client-id: afterimage
#sso-client-secret-file: /etc/afterimage/sso.secret
#sso-console-url: https://mirror.example.com:7080
# Someone in none of these groups is refused. Of several roles, the first of admin, operator, auditor, monitor counts.
#sso-group: ["security=admin", "dbas=operator", "payments-audit=auditor:shop,billing"]
#sso-groups-claim: groups
#sso-scope: [profile, email, groups, offline_access]
#sso-ca-cert: /etc/afterimage/sso-ca.pem
# A user who has not signed in for this long loses their role, and so their alerts.
#sso-absence: 30d
# Turns off the passwords and console links of the mirror's own users. Their API tokens and admin.token go on.
#sso-only: false

# The key that signs seals, to keep it out of the data folder and its backups. Move seal.key there first.
#seal-key: /etc/afterimage/seal.key

# A program that moves the traffic once a standby has become the primary.
#failover-hook: /etc/afterimage/move-traffic

# How many batches may be written to a standby at once. About as many as it has cores.
#apply-connections: 8

# To be a node of a cluster. The first node leaves out the last two.
#node: a
#raft: a.example.com:7090
#cluster-join: https://b.example.com:7080
#cluster-token-file: /etc/afterimage/cluster.token

#log-format: text
#log-level: info
