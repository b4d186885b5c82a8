/*
 * lock.c
 *		The locks under which a table's rows are changed.
 */
#include "postgres.h"

#include "catalog/pg_foreign_table.h"
#include "lib/ilist.h"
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

bool
ced_has_other_writers(Oid relid)
{
	LOCKTAG tag;
	int count;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, ForeignTableRelationId, relid, 0);
	pfree(GetLockConflicts(&tag, ShareLock, &count));
	return count > 0;
}

void
ced_await_writers(Oid relid)
{
	LockDatabaseObject(ForeignTableRelationId, relid, 0, ExclusiveLock);
	UnlockDatabaseObject(ForeignTableRelationId, relid, 0, ExclusiveLock);
}

typedef struct Pin
{
	dlist_node node;
	Oid relid;
	MemoryContextCallback on_reset;
} Pin;

static dlist_head pins = DLIST_STATIC_INIT(pins);

static void
unpin(void *pin)
{
	dlist_delete(&((Pin *) pin)->node);
}

void
ced_pin_rows(Oid relid)
{
	Pin *pin = palloc(sizeof(Pin));

	*pin = (Pin){.relid = relid, .on_reset = {.func = unpin, .arg = pin}};
	dlist_push_head(&pins, &pin->node);
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &pin->on_reset);
}

bool
ced_rows_are_pinned(Oid relid)
{
	dlist_iter iterator;

	dlist_foreach(iterator, &pins)
		if (dlist_container(Pin, node, iterator.cur)->relid == relid)
			return true;
	return false;
}
