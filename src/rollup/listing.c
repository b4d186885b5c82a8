/*
 * listing.c
 *		The functions behind the view ced.rollups and the rollups in ced.dump_state.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "rollup/history.h"
#include "server/result.h"
#include "times/times.h"

static const char *
bound_text(const CedTable *source, int64 time, int64 unbounded)
{
	return time == unbounded ? "" : psprintf("\"%s\"", ced_time_text(source, time));
}

/* As the text of a multirange, since sources differ in the type of their times.  0 for NULL. */
static Datum
times_text(const CedRollup *rollup, CedSpans *times)
{
	CedTable *source =
		ced_may_read_table(rollup->source) ? ced_table_open(rollup->source, AccessShareLock) : NULL;
	StringInfoData ranges;

	if (source == NULL)
		return 0;
	ced_spans_pack(times);
	initStringInfo(&ranges);
	for (int i = 0; i < times->count; i++)
		appendStringInfo(&ranges, "%s[%s,%s]", i > 0 ? "," : "",
						 bound_text(source, times->items[i].low, PG_INT64_MIN),
						 bound_text(source, times->items[i].high, PG_INT64_MAX));
	ced_table_close(source);
	return CStringGetTextDatum(psprintf("{%s}", ranges.data));
}

/* The reason of the oldest hold, which may quote whatever the owner may read.  0 for NULL. */
static Datum
first_reason(const CedRollup *rollup)
{
	const CedChange *first = NULL;

	foreach_ptr(CedChange, hold, ced_holds_read(rollup, GetActiveSnapshot()))
		if (first == NULL || hold->times.items[0].low < first->times.items[0].low)
			first = hold;
	if (first == NULL)
		return 0;
	return CStringGetTextDatum(has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_DATA) ||
									   ced_owns_relation(rollup->relid)
								   ? first->reason
								   : "some rows are not counted");
}

/* A rollup holds back its source's retention, so whoever sees the source sees it too. */
static List *
visible_rollups(void)
{
	List *rollups = ced_rollups_of(CED_EVERY_OWNER, GetActiveSnapshot());
	ListCell *cell;

	foreach(cell, rollups)
		if (!ced_may_watch_table(((CedRollup *) lfirst(cell))->relid) &&
			!ced_may_watch_table(((CedRollup *) lfirst(cell))->source))
			rollups = foreach_delete_current(rollups, cell);
	return rollups;
}

PG_FUNCTION_INFO_V1(ced_rollup_status);
PG_FUNCTION_INFO_V1(ced_frozen_times);
PG_FUNCTION_INFO_V1(ced_list_rollups);

Datum
ced_rollup_status(PG_FUNCTION_ARGS)
{
	Snapshot snapshot = GetActiveSnapshot();

	InitMaterializedSRF(fcinfo, 0);
	foreach_ptr(CedRollup, rollup, visible_rollups())
	{
		CedChange behind =
			ced_changes_read(rollup, snapshot, CED_KINDS(CED_PENDING, CED_HOLDS), false);
		CedChange held = ced_changes_read(rollup, snapshot, CED_KINDS(CED_HOLDS), false);
		CedSpans history = ced_history_times(rollup, snapshot);
		CedSpans folded = ced_spans_subtract(&history, &rollup->frozen);
		Datum values[8] = {ObjectIdGetDatum(rollup->relid),	  ObjectIdGetDatum(rollup->source),
						   ObjectIdGetDatum(rollup->view),	  CStringGetTextDatum(rollup->zone),
						   TimestampTzGetDatum(behind.since), first_reason(rollup),
						   times_text(rollup, &held.times)};

		folded.gap = rollup->shortest;
		values[7] = times_text(rollup, &folded);
		ced_return_row(
			fcinfo, values,
			(bool[8]){[4] = behind.count == 0, values[5] == 0, values[6] == 0, values[7] == 0});
	}
	return (Datum) 0;
}

Datum
ced_frozen_times(PG_FUNCTION_ARGS)
{
	CedRollup *rollup = ced_rollup_find(PG_GETARG_OID(0), GetActiveSnapshot());
	Datum times = rollup != NULL ? times_text(rollup, &rollup->frozen) : 0;

	fcinfo->isnull = times == 0;
	return times;
}

/* Column "frozen" has the whole history. */
Datum
ced_list_rollups(PG_FUNCTION_ARGS)
{
	Snapshot snapshot = GetActiveSnapshot();

	InitMaterializedSRF(fcinfo, 0);
	foreach_ptr(CedRollup, rollup, visible_rollups())
	{
		CedSpans changed = ced_uncounted_times(rollup, snapshot);
		bool hides_times = !ced_may_read_table(rollup->source);

		ced_return_row(
			fcinfo,
			(Datum[9]){ObjectIdGetDatum(rollup->relid), ObjectIdGetDatum(rollup->source),
					   ObjectIdGetDatum(rollup->view), CStringGetTextDatum(rollup->zone),
					   Int64GetDatum(rollup->shortest), Int64GetDatum(rollup->longest),
					   hides_times ? 0 : ced_history_pack(rollup, snapshot, CED_ALL_FOLDS),
					   ced_spans_datum(&changed)},
			(bool[9]){[6] = hides_times, hides_times, true});
	}
	return (Datum) 0;
}
