package access

// Action is something that a caller can ask for, with the right that it takes.
type Action struct {
	Right Right
	// Operation says what it does, as in "may not ...".
	Operation string
}

// Every role may do these.
var (
	ChangePassword    = Action{Watch, "change one's own password"}
	EndGrants         = Action{Watch, "end a grant: one's own, or as an auditor or admin an operator's"}
	GetSeal           = Action{Watch, "get the newest seal"}
	GetSignInLink     = Action{Watch, "get a link that signs in to the console"}
	IssueToken        = Action{Watch, "issue a token: one's own, or as an admin anyone's"}
	CheckPrimary      = Action{Watch, "ask whether a server is the primary"}
	ListFailovers     = Action{Watch, "list failovers"}
	ListGrants        = Action{Watch, "list the grants that are in force"}
	ListSnapshots     = Action{Watch, "list snapshots"}
	ListStandbys      = Action{Watch, "list standbys"}
	ListTables        = Action{Watch, "list a source's tables"}
	ListVerifications = Action{Watch, "list verifications"}
	ReadDefinition    = Action{Watch, "read a table's definition"}
	ReadDifferences   = Action{Watch, "see what a verification has found; keys are for those who read rows"}
	ReadDrills        = Action{Watch, "read the reports of drills"}
	ReadMetrics       = Action{Watch, "read the metrics, in Prometheus's format"}
	ReadOpenAPI       = Action{Watch, "read this description"}
	ReadVersions      = Action{Watch, "read the history of a table's definition"}
	RevokeToken       = Action{Watch, "revoke a token: one's own, or as an admin anyone's"}
	SeeNodes          = Action{Watch, "see the cluster's nodes"}
	SeeOwnAccount     = Action{Watch, "see one's own role and tokens"}
	SeeSamples        = Action{Watch, "see recent lag and throughput"}
	SeeStatus         = Action{Watch, "see the state of the sources"}
	Wait              = Action{Watch, "wait for a pipeline to catch up"}
)

// These are for operators and admins.
var (
	AddStandby     = Action{Operate, "add a standby"}
	CreateSnapshot = Action{Operate, "take a snapshot"}
	DeleteSnapshot = Action{Operate, "delete a snapshot"}
	PauseStandby   = Action{Operate, "pause a standby"}
	Promote        = Action{Operate, "promote the standby"}
	RemoveStandby  = Action{Operate, "remove a standby"}
	ResumeSource   = Action{Operate, "resume a source"}
	RetryOrSkip    = Action{Operate, "retry or skip a transaction"}
	RunDoctor      = Action{Operate, "check the settings and privileges of the servers"}
	RunDrill       = Action{Operate, "run a drill"}
	SetSource      = Action{Operate, "change a source's settings"}
	SetStandby     = Action{Operate, "change a standby's settings"}
	SwitchOver     = Action{Operate, "switch over to the standby"}
	VerifyStandby  = Action{Operate, "verify a standby"}
)

// These are for auditors and admins, and for operators under a grant.
var (
	CountActivity    = Action{Read, "count changes over time"}
	Export           = Action{Read, "export records as a document"}
	FollowTrail      = Action{Read, "follow the trail"}
	MakeEvidence     = Action{Read, "make a signed pack of evidence"}
	MakeReport       = Action{Read, "count changes by group"}
	PageRecords      = Action{Read, "page through records, oldest first"}
	PageTransactions = Action{Read, "page through transactions, newest first"}
	ReadCoverage     = Action{Read, "search the trail, undo from it or learn its coverage"}
	ReadOrphans      = Action{Read, "read orphaned changes"}
	ReadRowsAsOf     = Action{Read, "read rows as they were"}
	ReadRowHistory   = Action{Read, "read a row's history"}
	ReadUndo         = Action{Read, "read the SQL that reverses changes"}
	RedoOrphans      = Action{Read, "read the SQL for orphaned changes"}
	SearchTrail      = Action{Read, "search the trail"}
)

// Restore is for admins, and for operators under a grant.
var Restore = Action{Copy, "restore into a server"}

// These are for auditors and admins.
var (
	AddRule          = Action{Audit, "add a rule"}
	ApplyProfile     = Action{Audit, "apply a profile"}
	CheckSeals       = Action{Audit, "check archive and trail against the seals"}
	CloseWindow      = Action{Audit, "close a window"}
	DeleteProfile    = Action{Audit, "delete a profile"}
	EraseRow         = Action{Audit, "erase a row's values from the trail"}
	GiveGrant        = Action{Audit, "give an operator a grant"}
	ListProfiles     = Action{Audit, "list profiles"}
	ListReceivers    = Action{Audit, "list the hosts and folders that may receive rows"}
	ListWindows      = Action{Audit, "list windows"}
	OpenWindow       = Action{Audit, "open a window"}
	PreviewProfile   = Action{Audit, "see what applying a profile, or deleting one without rules, would end"}
	ReadAfterWindow  = Action{Audit, "read the changes after a window"}
	ReadDuringWindow = Action{Audit, "read the changes during a window"}
	ReadProfile      = Action{Audit, "read a profile"}
	RemoveRule       = Action{Audit, "remove a rule"}

	ReviewTransaction = Action{Audit, "mark a transaction as reviewed"}
)

// These are for admins.
var (
	AddSource      = Action{Administer, "add a source"}
	AddUser        = Action{Administer, "add a user"}
	AdmitNode      = Action{Administer, "let a node join the cluster"}
	AllowReceiver  = Action{Administer, "let a host or folder receive rows"}
	ExportFile     = Action{Administer, "download a file of the archive"}
	ListArchive    = Action{Administer, "list the archive's files"}
	GetCertificate = Action{Administer, "get the certificate that replicas are shown"}
	ListUsers      = Action{Administer, "list users"}
	RemoveNode     = Action{Administer, "remove a node from the cluster"}
	RemoveSource   = Action{Administer, "remove a source"}
	RemoveUser     = Action{Administer, "remove a user"}
	RevokeReceiver = Action{Administer, "stop a host or folder from receiving rows"}
	RotateToken    = Action{Administer, "replace a join token"}
	SetUser        = Action{Administer, "change a user"}
)
