/*
 * lock.c
 *		The writer lock is a lock on the table's entry in pg_foreign_table.
 */
#include "postgres.h"

#include "catalog/pg_foreign_table.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/guc.h"

#include "store/lock.h"

#define CLAIMANT_MODE RowShareLock
#define STATEMENT_MODE RowExclusiveLock
#define BACKGROUND_MODE ShareRowExclusiveLock
#define COMMAND_MODE ExclusiveLock

static LOCKTAG
tag_of(Oid relid)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, ForeignTableRelationId, relid, 0);
	return tag;
}

static bool
acquire(Oid relid, LOCKMODE mode, ResourceOwner owner, bool wait)
{
	ResourceOwner caller = CurrentResourceOwner;
	LOCKTAG tag = tag_of(relid);
	bool acquired;

	CurrentResourceOwner = owner;
	acquired = LockAcquire(&tag, mode, false, !wait) != LOCKACQUIRE_NOT_AVAIL;
	CurrentResourceOwner = caller;
	return acquired;
}

/* Only background work can be in the way now.  It is brief, and must not make a statement fail. */
static void
await_background(Oid relid, ResourceOwner owner)
{
	int level = NewGUCNestLevel();

	if (MyBackendType != B_BG_WORKER)
		set_config_option("lock_timeout", "0", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0,
						  false);
	acquire(relid, STATEMENT_MODE, owner, true);
	AtEOXact_GUC(true, level);
}

bool
ced_lock_for_rows(Oid relid, ResourceOwner owner, bool wait)
{
	if (!acquire(relid, CLAIMANT_MODE, CurTransactionResourceOwner, wait))
		return false;
	if (acquire(relid, STATEMENT_MODE, owner, false))
		return true;
	if (wait)
		await_background(relid, owner);
	return wait;
}

void
ced_unlock_for_rows(Oid relid, ResourceOwner owner)
{
	ResourceOwner caller = CurrentResourceOwner;
	LOCKTAG tag = tag_of(relid);

	CurrentResourceOwner = owner;
	LockRelease(&tag, STATEMENT_MODE, false);
	CurrentResourceOwner = caller;
}

void
ced_lock_segments(Oid relid)
{
	acquire(relid, BACKGROUND_MODE, CurTransactionResourceOwner, true);
}

void
ced_lock_out_writers(Oid relid)
{
	acquire(relid, COMMAND_MODE, CurTransactionResourceOwner, true);
}

bool
ced_has_other_writers(Oid relid)
{
	LOCKTAG tag = tag_of(relid);
	int count;

	pfree(GetLockConflicts(&tag, COMMAND_MODE, &count));
	return count > 0;
}
