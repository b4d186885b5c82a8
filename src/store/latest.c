/*
 * latest.c
 *		Reads and writes ced.latest, and decides which excerpts a scan may use.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"

#include "format/damage.h"
#include "store/latest.h"

/* Positions of the columns; see the extension's SQL script. */
enum
{
	LATEST_RELID,
	LATEST_MAX_TIME,
	LATEST_SEGMENT,
	LATEST_STATE,
	LATEST_ROWS,
	LATEST_CHECKSUM,
	LATEST_CHUNK_ROWS,
	LATEST_KEY_ATTNUMS,
	LATEST_ATTNUMS,
	LATEST_DELETED,
	LATEST_ORIGINS,
	LATEST_DATA,
	LATEST_COLUMNS
};

/* The time column, and then the series columns */
static bytea *
key_attnums(const CedTable *table)
{
	int count = table->layout.nseries_columns + 1;
	int16 *attnums = palloc(count * sizeof(int16));

	attnums[0] = ced_table_time_column(table)->attnum;
	for (int i = 1; i < count; i++)
		attnums[i] = table->columns[table->layout.series_columns[i - 1]].attnum;
	return cstring_to_text_with_len((char *) attnums, count * (int) sizeof(int16));
}

static size_t
length_of(const bytea *stored)
{
	return toast_raw_datum_size(PointerGetDatum(stored)) - VARHDRSZ;
}

/* Most scans never open most excerpts, so what is in the TOAST table stays there. */
static const bytea *
keep(Datum stored)
{
	return (const bytea *) DatumGetPointer(datumCopy(stored, false, -1));
}

static CedExcerpt *
read_row(const CedTable *table, const CedCatalogScan *scan)
{
	const Datum *values = scan->values;
	const bytea *attnums = DatumGetByteaPCopy(values[LATEST_ATTNUMS]);
	CedExcerpt *excerpt = palloc(sizeof(CedExcerpt));
	CedSegmentInfo *copy = &excerpt->copy;

	*excerpt = (CedExcerpt){.copy = {.id = *DatumGetUUIDP(values[LATEST_SEGMENT]),
									 .min_time = PG_INT64_MIN,
									 .max_time = DatumGetInt64(values[LATEST_MAX_TIME]),
									 .nrows = DatumGetUInt32(values[LATEST_ROWS]),
									 .checksum = DatumGetUInt32(values[LATEST_CHECKSUM]),
									 .chunk_rows = DatumGetUInt32(values[LATEST_CHUNK_ROWS]),
									 .time_attnum = ced_table_time_column(table)->attnum,
									 .ncolumns = (int) (length_of(attnums) / sizeof(int16)),
									 .attnums = (const int16 *) VARDATA(attnums),
									 .tid = scan->tuple->t_self,
									 .bytes = keep(values[LATEST_DATA])},
							.state = DatumGetInt32(values[LATEST_STATE]),
							.deleted = keep(values[LATEST_DELETED]),
							.origins = keep(values[LATEST_ORIGINS])};
	copy->size = (uint32) length_of(copy->bytes);
	if (copy->nrows > CED_MAX_SEGMENT_ROWS || (copy->nrows > 0 && copy->chunk_rows == 0) ||
		length_of(excerpt->origins) != copy->nrows * sizeof(uint32))
		ced_damaged("table \"ced.latest\"", "An excerpt has an impossible number of rows.");
	return excerpt;
}

static uint64 *
find_lost(const CedExcerpt *excerpt)
{
	const CedSegmentInfo *original = excerpt->original;
	const uint32 *origins;
	uint64 *lost = NULL;

	if (excerpt->copy.nrows == 0 || (original != NULL && original->deleted == NULL))
		return NULL;
	origins = (uint32 *) VARDATA(DatumGetByteaP(PointerGetDatum(excerpt->origins)));
	for (uint32 row = 0; row < excerpt->copy.nrows; row++)
	{
		if (original != NULL && origins[row] < original->nrows &&
			!ced_bit_test(original->deleted, origins[row]))
			continue;
		if (lost == NULL)
			lost = palloc0(CED_BITMAP_BYTES(excerpt->copy.nrows));
		ced_bit_set(lost, row);
	}
	return lost;
}

static int
newest_first(const ListCell *a, const ListCell *b)
{
	const CedSegmentInfo *left = &((CedExcerpt *) lfirst(a))->copy;
	const CedSegmentInfo *right = &((CedExcerpt *) lfirst(b))->copy;

	if (left->max_time != right->max_time)
		return left->max_time > right->max_time ? -1 : 1;
	return memcmp(&right->id, &left->id, sizeof(pg_uuid_t));
}

List *
ced_excerpts_read(const CedTable *table, const CedSegmentList *list, int64 low, bool *outdated)
{
	Datum keys = PointerGetDatum(key_attnums(table));
	List *excerpts = NIL;
	ScanKeyData from;

	*outdated = false;
	ScanKeyInit(&from, LATEST_MAX_TIME + 1, BTGreaterEqualStrategyNumber, F_INT8GE,
				Int64GetDatum(low));
	ced_foreach_catalog_row(scan, "latest", AccessShareLock, list->snapshot, table->relid, 1, &from)
	{
		CedExcerpt *excerpt = read_row(table, &scan);

		CHECK_FOR_INTERRUPTS();
		*outdated |= !datum_image_eq(keys, scan.values[LATEST_KEY_ATTNUMS], false, -1);
		excerpt->original = ced_manifest_find(list, &excerpt->copy);
		excerpt->lost = find_lost(excerpt);
		excerpts = lappend(excerpts, excerpt);
	}
	list_sort(excerpts, newest_first);
	return excerpts;
}

/* A recovery may take deletions back, and the excerpt knows nothing of those rows. */
static bool
has_regained_rows(const CedExcerpt *excerpt)
{
	const uint8 *now = (const uint8 *) excerpt->original->deleted;
	size_t length = length_of(excerpt->deleted);
	const bytea *then;

	if (length == 0)
		return false;
	if (now == NULL || length != CED_BITMAP_BYTES(excerpt->original->nrows))
		return true;
	then = DatumGetByteaP(PointerGetDatum(excerpt->deleted));
	for (size_t i = 0; i < length; i++)
		if (((uint8) VARDATA(then)[i] & ~now[i]) != 0)
			return true;
	return false;
}

bool
ced_excerpt_is_current(const CedExcerpt *excerpt)
{
	return excerpt->state == CED_EXCERPT_COMPLETE && excerpt->original != NULL &&
		   excerpt->lost == NULL && !has_regained_rows(excerpt);
}

static Datum
or_empty(const bytea *bytes)
{
	return PointerGetDatum(bytes != NULL ? bytes : cstring_to_text(""));
}

void
ced_excerpt_add(const CedTable *table, const CedExcerpt *excerpt)
{
	const CedSegmentInfo *copy = &excerpt->copy;
	Datum values[LATEST_COLUMNS] = {
		[LATEST_RELID] = ObjectIdGetDatum(table->relid),
		[LATEST_MAX_TIME] = Int64GetDatum(copy->max_time),
		[LATEST_SEGMENT] = PointerGetDatum(&copy->id),
		[LATEST_STATE] = Int32GetDatum(excerpt->state),
		[LATEST_ROWS] = UInt32GetDatum(copy->nrows),
		[LATEST_CHECKSUM] = Int32GetDatum((int32) copy->checksum),
		[LATEST_CHUNK_ROWS] = UInt32GetDatum(copy->chunk_rows),
		[LATEST_KEY_ATTNUMS] = PointerGetDatum(key_attnums(table)),
		[LATEST_ATTNUMS] = or_empty(
			copy->nrows > 0 ? cstring_to_text_with_len((const char *) copy->attnums,
													   copy->ncolumns * (int) sizeof(int16))
							: NULL),
		[LATEST_DELETED] = or_empty(excerpt->deleted),
		[LATEST_ORIGINS] = or_empty(excerpt->origins),
		[LATEST_DATA] = or_empty(copy->bytes),
	};

	Assert(excerpt->state != CED_EXCERPT_NO_ROOM || copy->nrows == 0);
	ced_catalog_insert("latest", values, NULL, GetCurrentCommandId(true));
}

void
ced_excerpt_remove(const CedExcerpt *excerpt)
{
	ced_catalog_delete_at("latest", excerpt->copy.tid, GetCurrentCommandId(true));
}

int64
ced_excerpts_substitute(const CedTable *table, CedSegmentList *list, int64 low)
{
	int64 reach = PG_INT64_MIN; /* no copied row is later */
	int64 doubt = PG_INT64_MIN; /* nor is any that has been lost */
	bool has_cold = false;
	bool outdated = false;
	int count = list->count;
	List *excerpts;

	ced_foreach_segment(segment, list)
		has_cold |= ced_is_cold(segment);
	excerpts = has_cold ? ced_excerpts_read(table, list, low, &outdated) : NIL;
	foreach_ptr(CedExcerpt, excerpt, outdated ? NIL : excerpts)
	{
		int64 end = excerpt->copy.max_time;

		if (excerpt->lost != NULL)
			doubt = Max(doubt, end);
		if (end >= doubt && ced_excerpt_is_current(excerpt) && ced_is_cold(excerpt->original))
		{
			excerpt->copy.min_time = excerpt->original->min_time;
			list->items[excerpt->original - list->items] = excerpt->copy;
		}
		if (excerpt->copy.nrows > 0)
			reach = Max(reach, end);
	}
	list->count = 0;
	for (int i = 0; i < count; i++)
		if (list->items[i].nrows > 0)
			list->items[list->count++] = list->items[i];
	return reach;
}
