# Settings of `afterimage agent`. Each is named like its flag; see afterimage-agent(1).
# `afterimage setup` writes a file to put in the place of this one.
# What is commented out shows the default, or an example where there is none.

# The mirror's address for agents. For a cluster, list all of its nodes.
mirror: 127.0.0.1:7070

# What `afterimage source add` printed, and user:password@tcp(127.0.0.1:3306)/ for the source.
# Make both files readable by the group afterimage-agent alone.
join-file: /etc/afterimage/join.token
dsn-file: /etc/afterimage/source.dsn

# The agent's own state, and the log files that the mirror does not have yet.
data: /var/lib/afterimage-agent
#spool-limit: 10GiB

# If the standby has the source's data already, the position that it stands at. Otherwise a snapshot is taken.
#from: binlog.000007:4711

# Names the account even of a short connection: the agent runs the server's connection log, and discards what it has read.
#connection-log: auto

# Tables whose values must never leave this host.
#exclude: [shop.cards, "*.sessions"]

# For a distant or shared link.
#channels: 1
#max-rate: 5MB

# How long the bytes of a busy log may wait for more. 0s ships each commit at once, for more processor time.
#gather: 5ms

#log-format: text
#log-level: info
