/*
 * reconcile.c
 *		Sorts the rows of both sides together, so that each segment is read once.
 *
 * A record is a row's time and series, then its other values, then a Tag.  Neither of the first
 * two is a prefix of another, so equal rows meet, with the archive's first.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/tuplesort.h"
#include "utils/typcache.h"

#include "compat.h"
#include "engine/keys.h"
#include "replica/reconcile.h"
#include "times/spans.h"

typedef enum Side
{
	ARCHIVED,
	COPIED,
	NEW
} Side;

typedef struct Tag
{
	uint32 side;
	uint32 key_length;
	uint32 segment; /* among "own" */
	uint32 row;
	int64 time;
} Tag;

struct CedReconciler
{
	CedTable *table;
	int64 expired;
	bool is_derived;
	MemoryContext context;
	bool *is_in_key; /* by column */
	List *own;
	CedSpans times; /* of the table's pages */
	bool is_packed;
	Tuplesortstate *sort;
	StringInfoData record;
	CedVerdict verdict;
};

/* The rows of one series and time */
typedef struct RowGroup
{
	bool has_archived;
	int spare;		 /* archived rows with the latest values, which stand for no other yet */
	List *unmatched; /* Tags */
} RowGroup;

void
ced_segment_strike(CedSegmentInfo *segment, uint32 row)
{
	if (segment->deleted == NULL)
		segment->deleted = palloc0(CED_BITMAP_BYTES(segment->nrows));
	segment->ndeleted += !ced_bit_test(segment->deleted, row);
	ced_bit_set(segment->deleted, row);
}

CedReconciler *
ced_reconcile_begin(const CedTable *table, int64 expired, bool is_derived)
{
	CedReconciler *r = palloc(sizeof(CedReconciler));

	*r = (CedReconciler){.table = unconstify(CedTable *, table),
						 .expired = expired,
						 .is_derived = is_derived,
						 .context = CurrentMemoryContext,
						 .is_in_key = palloc0(table->ncolumns),
						 .sort = tuplesort_begin_datum(
							 BYTEAOID, lookup_type_cache(BYTEAOID, TYPECACHE_LT_OPR)->lt_opr,
							 InvalidOid, false, maintenance_work_mem, NULL, TUPLESORT_NONE),
						 .verdict = {CED_NO_DOUBT, PG_INT64_MAX, PG_INT64_MAX}};
	for (int i = 0; i < table->layout.nseries_columns; i++)
		r->is_in_key[table->layout.series_columns[i]] = true;
	initStringInfo(&r->record);
	return r;
}

static void
append_columns(CedReconciler *r, const CedRowReader *reader, int row, bool of_key)
{
	for (int i = 0; i < r->table->ncolumns; i++)
		if (r->is_in_key[i] == of_key && i != r->table->layout.time_column)
			ced_key_append_row(&r->record, reader->vectors[i], NULL, row);
}

static void
add_row(CedReconciler *r, const CedRowReader *reader, int row, Tag tag)
{
	resetStringInfo(&r->record);
	appendStringInfoSpaces(&r->record, VARHDRSZ);
	CED_APPEND(&r->record, tag.time);
	append_columns(r, reader, row, true);
	tag.key_length = r->record.len - VARHDRSZ;
	append_columns(r, reader, row, false);
	CED_APPEND(&r->record, tag);
	SET_VARSIZE(r->record.data, r->record.len);
	tuplesort_putdatum(r->sort, PointerGetDatum(r->record.data), false);
}

static int64
time_of(const CedRowReader *reader, int row)
{
	return ced_vector_integer(reader->vectors[reader->table->layout.time_column], row);
}

void
ced_reconcile_add_own(CedReconciler *r, CedSegmentInfo *own, int64 copied_until)
{
	MemoryContext reading =
		AllocSetContextCreate(r->context, "ced segment", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(reading);
	CedRowReader *reader = ced_row_reader_open(r->table, own, SnapshotSelf);

	Assert(!r->is_packed);
	while (ced_row_reader_next(reader))
	{
		CedSpan span = {PG_INT64_MAX, PG_INT64_MIN};

		ced_foreach_row(row, &reader->rows)
		{
			int64 time = time_of(reader, row);

			add_row(r, reader, row,
					(Tag){time <= copied_until ? COPIED : NEW, 0, list_length(r->own),
						  reader->page * CED_PAGE_ROWS + row, time});
			span = (CedSpan){Min(span.low, time), Max(span.high, time)};
		}
		MemoryContextSwitchTo(r->context);
		ced_spans_add(&r->times, span.low, span.high);
		MemoryContextSwitchTo(reading);
	}
	MemoryContextSwitchTo(r->context);
	r->own = lappend(r->own, own);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(reading);
}

bool
ced_reconcile_wants(CedReconciler *r, int64 low, int64 high)
{
	if (!r->is_packed)
		ced_spans_pack(&r->times);
	r->is_packed = true;
	return ced_key_ranges_within(ced_spans_ranges(&r->times), low, high).count > 0;
}

void
ced_reconcile_add_archived(CedReconciler *r, const CedRowReader *page)
{
	ced_foreach_row(row, &page->rows)
		if (ced_reconcile_wants(r, time_of(page, row), time_of(page, row)))
			add_row(r, page, row, (Tag){.side = ARCHIVED, .time = time_of(page, row)});
}

static void
strike(const CedReconciler *r, const Tag *tag)
{
	ced_segment_strike(list_nth(r->own, (int) tag->segment), tag->row);
}

static void
keep(CedReconciler *r, const Tag *tag, CedDoubt doubt)
{
	r->verdict.own_from = Min(r->verdict.own_from, tag->time);
	if (doubt != CED_NO_DOUBT && tag->time <= r->verdict.doubt_time)
	{
		r->verdict.doubt = doubt;
		r->verdict.doubt_time = tag->time;
	}
}

/* Only a key says that two equal rows, which were written apart, are one. */
static void
meet_row(CedReconciler *r, RowGroup *group, const Tag *tag)
{
	if (tag->side == ARCHIVED)
	{
		group->has_archived = true;
		group->spare++;
	}
	else if (group->spare == 0 || r->is_derived)
		group->unmatched = lappend(group->unmatched, memcpy(palloc(sizeof(Tag)), tag, sizeof(Tag)));
	else if (tag->side == NEW && r->table->options.duplicates == CED_DUPLICATES_KEEP)
		keep(r, tag, CED_DOUBT_EQUAL);
	else
	{
		group->spare--;
		strike(r, tag);
	}
}

static void
end_group(CedReconciler *r, RowGroup *group)
{
	ListCell *cell;

	foreach(cell, group->unmatched)
	{
		const Tag *tag = lfirst(cell);

		if ((tag->side == COPIED && tag->time < r->expired) ||
			(r->is_derived && group->has_archived))
			strike(r, tag);
		else if (group->has_archived)
			keep(r, tag, CED_DOUBT_DIFFERENT);
		else
			keep(r, tag, tag->side == COPIED && !r->is_derived ? CED_DOUBT_LACKING : CED_NO_DOUBT);
	}
	list_free_deep(group->unmatched);
	*group = (RowGroup){0};
}

CedVerdict
ced_reconcile_end(CedReconciler *r)
{
	StringInfo last = &r->record;
	RowGroup group = {0};
	Datum datum;
	bool isnull;

	resetStringInfo(last);
	tuplesort_performsort(r->sort);
	while (ced_tuplesort_getdatum(r->sort, &datum, &isnull))
	{
		const char *bytes = VARDATA(DatumGetPointer(datum));
		size_t length = VARSIZE(DatumGetPointer(datum)) - VARHDRSZ - sizeof(Tag);
		Tag tag;

		CHECK_FOR_INTERRUPTS();
		memcpy(&tag, bytes + length, sizeof(Tag));
		Assert(tag.key_length <= length);
		if ((uint32) last->len < tag.key_length || memcmp(last->data, bytes, tag.key_length) != 0)
			end_group(r, &group);
		if (ced_bytes_compare(last->data, last->len, bytes, length) != 0)
			group.spare = 0;
		meet_row(r, &group, &tag);
		resetStringInfo(last);
		appendBinaryStringInfo(last, bytes, (int) length);
		pfree(DatumGetPointer(datum));
	}
	end_group(r, &group);
	tuplesort_end(r->sort);
	return r->verdict;
}
