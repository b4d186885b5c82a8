/*
 * latch.c
 *		Latches are locks on tuples of the foreign table, which has none of its own.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/lock.h"

#include "store/latch.h"

typedef enum Action
{
	TRY,
	WAIT,
	RELEASE
} Action;

static bool
act(const CedLatches *latches, uint32 series, LOCKMODE mode, Action action)
{
	ResourceOwner caller = CurrentResourceOwner;
	LOCKTAG tag;
	bool done;

	SET_LOCKTAG_TUPLE(tag, MyDatabaseId, latches->relid, series, 1);
	CurrentResourceOwner = latches->owner;
	done = action == RELEASE
			   ? LockRelease(&tag, mode, false)
			   : LockAcquire(&tag, mode, false, action == TRY) != LOCKACQUIRE_NOT_AVAIL;
	CurrentResourceOwner = caller;
	return done;
}

bool
ced_latch_take(CedLatches *latches, uint32 series, bool wait)
{
	Action action = wait ? WAIT : TRY;

	Assert(!wait || !ced_latch_is_held(latches));
	Assert(!latches->whole);
	if (series == CED_WHOLE_TABLE)
		return latches->whole = act(latches, CED_WHOLE_TABLE, ExclusiveLock, action);
	if (!act(latches, CED_WHOLE_TABLE, RowExclusiveLock, action))
		return false;
	if (!act(latches, series, ExclusiveLock, action))
	{
		act(latches, CED_WHOLE_TABLE, RowExclusiveLock, RELEASE);
		return false;
	}
	Assert(latches->nseries < CED_MAX_SERIES_LATCHES);
	latches->series[latches->nseries++] = series;
	return true;
}

void
ced_latch_release(CedLatches *latches)
{
	if (latches->whole)
		act(latches, CED_WHOLE_TABLE, ExclusiveLock, RELEASE);
	latches->whole = false;
	for (; latches->nseries > 0; latches->nseries--)
	{
		act(latches, latches->series[latches->nseries - 1], ExclusiveLock, RELEASE);
		act(latches, CED_WHOLE_TABLE, RowExclusiveLock, RELEASE);
	}
}
