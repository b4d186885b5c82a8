/*
 * fill.c
 *		The window functions that fill NULLs: ced.locf() and ced.interpolate().
 *
 * Like lag(), they look at the whole partition and ignore the frame.  Each row is
 * fetched a fixed number of times, however long the gaps are.
 */
#include "postgres.h"

#include "fmgr.h"
#include "windowapi.h"

#include "compat.h"

/* A row that has both a value and a time */
typedef struct Anchor
{
	bool found;
	int64 time;
	double value;
} Anchor;

typedef struct Gap
{
	Anchor before;
	Anchor after;
	int64 searched; /* the rows before this position have been looked at for "after" */
} Gap;

PG_FUNCTION_INFO_V1(ced_locf);
PG_FUNCTION_INFO_V1(ced_interpolate);

Datum
ced_locf(PG_FUNCTION_ARGS)
{
	WindowObject window = PG_WINDOW_OBJECT();
	int64 *last = WinGetPartitionLocalMemory(window, sizeof(int64)); /* a position, plus 1 */
	int64 position = WinGetCurrentPosition(window);
	Datum value = WinGetFuncArgCurrent(window, 0, &fcinfo->isnull);

	if (fcinfo->isnull && *last > 0)
		return WinGetFuncArgInPartition(window, 0, (int) (*last - 1 - position),
										WINDOW_SEEK_CURRENT, false, &fcinfo->isnull, NULL);
	if (!fcinfo->isnull)
		*last = position + 1;
	WinSetMarkPosition(window, position);
	return value;
}

static void
find_next_anchor(WindowObject window, int64 position, Gap *gap)
{
	bool beyond = false;

	gap->after.found = false;
	for (gap->searched = position + 1; !gap->after.found && !beyond; gap->searched++)
	{
		int ahead = (int) (gap->searched - position);
		bool isnull;
		Datum value = WinGetFuncArgInPartition(window, 0, ahead, WINDOW_SEEK_CURRENT, false,
											   &isnull, &beyond);
		Datum time;

		if (isnull)
			continue;
		time =
			WinGetFuncArgInPartition(window, 1, ahead, WINDOW_SEEK_CURRENT, false, &isnull, NULL);
		gap->after = (Anchor){!isnull, DatumGetInt64(time), DatumGetFloat8(value)};
	}
}

static double
between(Anchor before, Anchor after, int64 time)
{
	double share;

	Assert(before.found && after.found);
	if (time == before.time || before.time == after.time || before.value == after.value)
		return before.value;
	share = (double) ((int128) time - before.time) / (double) ((int128) after.time - before.time);
	return before.value + (after.value - before.value) * share;
}

Datum
ced_interpolate(PG_FUNCTION_ARGS)
{
	WindowObject window = PG_WINDOW_OBJECT();
	Gap *gap = WinGetPartitionLocalMemory(window, sizeof(Gap));
	int64 position = WinGetCurrentPosition(window);
	bool no_time;
	Datum value = WinGetFuncArgCurrent(window, 0, &fcinfo->isnull);
	int64 time = DatumGetInt64(WinGetFuncArgCurrent(window, 1, &no_time));

	WinSetMarkPosition(window, position);
	if (!fcinfo->isnull && !no_time)
		gap->before = (Anchor){true, time, DatumGetFloat8(value)};
	if (!fcinfo->isnull || no_time || !gap->before.found)
		return value;
	if (position >= gap->searched)
		find_next_anchor(window, position, gap);
	if (!gap->after.found)
		PG_RETURN_NULL();
	fcinfo->isnull = false;
	PG_RETURN_FLOAT8(between(gap->before, gap->after, time));
}
