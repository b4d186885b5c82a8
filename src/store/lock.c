/*
 * lock.c
 *		The locks under which a table's rows are changed.
 */
#include "postgres.h"

#include "catalog/pg_foreign_table.h"
#include "miscadmin.h"
#include "storage/lmgr.h"

#include "store/lock.h"

bool
ced_lock_writers(Oid relid, LOCKMODE lockmode, bool wait)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, ForeignTableRelationId, relid, 0);
	return LockAcquire(&tag, lockmode, false, !wait) != LOCKACQUIRE_NOT_AVAIL;
}

void
ced_await_writers(Oid relid)
{
	LockDatabaseObject(ForeignTableRelationId, relid, 0, ExclusiveLock);
	UnlockDatabaseObject(ForeignTableRelationId, relid, 0, ExclusiveLock);
}
