package change

// OwnDatabase holds a standby's checkpoint. It is never replicated or audited.
const OwnDatabase = "afterimage"

// ApplierLock is the name, as SQL, of the lock that the applier's session holds on a standby.
const ApplierLock = "'afterimage.applier'"

// LaneLock is the same for each further connection of the applier, whose id is an expression.
func LaneLock(id string) string { return "CONCAT('afterimage.lane.', " + id + ")" }

// LoadingTable says how far the load of a snapshot has come. It goes once a standby has a checkpoint,
// and when a restore ends.
const LoadingTable = OwnDatabase + ".loading"

// StagingPrefix begins the name of a temporary table in which an undo puts a table's own lost rows.
const StagingPrefix = "afterimage_lost_"
