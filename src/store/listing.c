/*
 * listing.c
 *		The rows of the view ced.segments.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "server/result.h"
#include "store/heat.h"
#include "store/segments.h"
#include "store/times.h"
#include "store/upload_rule.h"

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
			   int64 width)
{
	CedHeat heat = ced_heat_get(&segment->id);
	bool is_file = segment->file_xid != 0;
	bool wanted = ced_upload_is_wanted(table->options.sync, heat.scans);
	bool nulls[11] = {[1] = !is_file, [5] = width < 0};
	Datum values[11] = {PointerGetDatum(&segment->id),
						CStringGetTextDatum(ced_store_segment_path(segment)),
						Int64GetDatum(segment->nrows - segment->ndeleted),
						Int64GetDatum(segment->ndeleted),
						Int64GetDatum(segment->size),
						Int64GetDatum(segment->nrows * width),
						CStringGetTextDatum(ced_time_text(table, segment->min_time)),
						CStringGetTextDatum(ced_time_text(table, segment->max_time)),
						Int64GetDatum(heat.scans),
						BoolGetDatum(heat.cached),
						BoolGetDatum(is_file && wanted && !heat.cached)};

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

		for (int i = 0; i < list->count; i++)
			return_segment(fcinfo, table, &list->items[i], width);
		ced_table_close(table);
	}
	return (Datum) 0;
}
