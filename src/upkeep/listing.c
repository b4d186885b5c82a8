/*
 * listing.c
 *		The rows of the view ced.segments, and how far a table is archived.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "server/jobs.h"
#include "server/result.h"
#include "store/description.h"
#include "store/heat.h"
#include "store/segments.h"
#include "store/shipment.h"
#include "times/times.h"
#include "upkeep/declaration.h"

/* What the values of a row take uncompressed, as the planner estimates it; -1 if unknown. */
static int64
row_width(const CedTable *table)
{
	int64 width = 0;

	for (int i = 0; i < table->ncolumns; i++)
	{
		Form_pg_attribute column =
			TupleDescAttr(RelationGetDescr(table->rel), table->columns[i].attnum - 1);
		int32 measured = get_attavgwidth(table->relid, column->attnum);

		if (column->attlen < 0 && table->rel->rd_rel->reltuples <= 0)
			return -1;
		width += measured > 0 ? measured : get_typavgwidth(column->atttypid, column->atttypmod);
	}
	return width;
}

static void
return_segment(FunctionCallInfo fcinfo, const CedTable *table, const CedSegmentInfo *segment,
			   int64 width, const CedSegmentSet *archive, bool may_read)
{
	CedHeat heat = ced_heat_get(&segment->id);
	bool archives = table->options.sync == CED_SYNC_ARCHIVE;
	const CedSegmentInfo *held = ced_set_find(archive, &segment->id);
	bool cached = archives ? ced_set_has(archive, segment) || ced_is_cold(segment) : heat.cached;
	bool pending = archives ? held == NULL || held->ndeleted != segment->ndeleted
							: ced_has_file(segment) && !cached &&
								  ced_upload_is_wanted(table->options.sync, heat.scans);
	bool nulls[12] = {
		[1] = !ced_has_file(segment), [5] = width < 0, [6] = !may_read, [7] = !may_read};
	Datum values[12] = {PointerGetDatum(&segment->id),
						CStringGetTextDatum(ced_store_segment_path(segment)),
						Int64GetDatum(ced_live_rows(segment)),
						Int64GetDatum(segment->ndeleted),
						Int64GetDatum(segment->size),
						Int64GetDatum(segment->nrows * width),
						CStringGetTextDatum(ced_time_text(table, segment->min_time)),
						CStringGetTextDatum(ced_time_text(table, segment->max_time)),
						Int64GetDatum(heat.scans),
						BoolGetDatum(cached),
						BoolGetDatum(pending),
						BoolGetDatum(ced_is_cold(segment))};

	ced_return_row(fcinfo, values, nulls);
}

PG_FUNCTION_INFO_V1(ced_list_segments);

Datum
ced_list_segments(PG_FUNCTION_ARGS)
{
	CedTable *table = ced_table_open_to_watch(PG_GETARG_OID(0));

	InitMaterializedSRF(fcinfo, 0);
	if (table != NULL)
	{
		CedSegmentList *list = ced_manifest_list(table->relid, GetActiveSnapshot());
		int64 width = row_width(table);
		bool may_read = ced_may_read_table(table->relid);
		CedSegmentSet archive = table->options.sync == CED_SYNC_ARCHIVE
									? ced_shipment_list(table, GetActiveSnapshot())
									: (CedSegmentSet){0};

		for (int i = 0; i < list->count; i++)
			return_segment(fcinfo, table, &list->items[i], width, &archive, may_read);
		ced_table_close(table);
	}
	return (Datum) 0;
}

static bool
is_all_archived(CedTable *table, const CedSegmentSet *archive)
{
	CedSegmentSet own = ced_set_of_table(table, GetActiveSnapshot());

	/* A description has the stamp of the primary, which a standby does not know. */
	return archive->segments.count == own.segments.count && archive->version.token != 0 &&
		   strcmp(archive->path, ced_table_path(table)) == 0 &&
		   ced_set_difference(&own, archive, true).count == 0 &&
		   (RecoveryInProgress() ||
			archive->description_crc ==
				ced_description_crc(ced_declaration_describe(table, GetActiveSnapshot())));
}

PG_FUNCTION_INFO_V1(ced_archived_until);

Datum
ced_archived_until(PG_FUNCTION_ARGS)
{
	CedTable *table = ced_table_open_to_watch(PG_GETARG_OID(0));
	TimestampTz until = 0;

	if (table != NULL && table->options.sync == CED_SYNC_ARCHIVE)
	{
		CedSegmentSet shipment = ced_shipment_list(table, GetActiveSnapshot());
		bool is_troubled = ced_job_is_troubled("archive", table->relid);

		until = !is_troubled && is_all_archived(table, &shipment)
					? GetCurrentTransactionStartTimestamp()
					: shipment.as_of;
	}
	if (table != NULL)
		ced_table_close(table);
	fcinfo->isnull = until == 0;
	PG_RETURN_TIMESTAMPTZ(until);
}
