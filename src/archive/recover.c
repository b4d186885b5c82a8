/*
 * recover.c
 *		ced.recover(): a table becomes its archive, plus the rows that only it has.
 *
 * The archive's segments join the manifest as cold ones, so no rows need to be fetched.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/predicate.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "archive/reconcile.h"
#include "archive/ship.h"
#include "store/description.h"
#include "store/edition.h"
#include "store/fill.h"
#include "store/followers.h"
#include "store/lock.h"
#include "store/time_reader.h"
#include "store/times.h"
#include "store/writer.h"

typedef struct Recovery
{
	CedTable *table;
	const CedTableFiles *target;
	CedShipment shipment;
	CedSurvey survey;
	CedSegmentList *before; /* the table's segments */
	CedSegmentList adopted; /* the archive's, as the table will have them */
	List *own;				/* copies of those of "before" that the archive knows nothing of */
	bool is_ancestor;		/* the archive comes from a state that this table had */
} Recovery;

static void refuse(const Recovery *r, int sqlstate, const char *reason, const char *hint)
	__attribute__((noreturn));

static void
refuse(const Recovery *r, int sqlstate, const char *reason, const char *hint)
{
	ced_refusal_raise((CedRefusal){sqlstate, reason, hint}, "recover", r->target);
	pg_unreachable();
}

/* Older segments hold what the archive says, whatever the table's own columns began with. */
static void
adopt_fill(CedTable *table, int column, const Ced__Value *fill)
{
	CedCodec *codec = &table->columns[column].codec;

	ced_fill_remove(table->relid, table->columns[column].attnum);
	table->columns[column].fill = NULL;
	if (fill != NULL)
		ced_fill_add(table, column,
					 codec->kind == CED_BYTES
						 ? ced_bytes_datum(codec, (const char *) fill->data.data, fill->data.len)
						 : ced_codec_datum(codec, fill->number));
}

static void
check_key(const Recovery *r, const int16 *map)
{
	const Ced__Description *archived = r->survey.description;
	const Ced__Description *own = ced_description_of(r->table);
	size_t shared = 0;

	for (size_t i = 0; i < archived->n_key; i++)
		for (size_t j = 0; j < own->n_key; j++)
			shared += archived->key[i] <= CED_MAX_COLUMNS &&
					  (uint32) map[archived->key[i]] == own->key[j];
	if (own->n_key > 0 && (archived->n_key == 0 || shared < archived->n_key))
		refuse(r, ERRCODE_INVALID_TABLE_DEFINITION,
			   "the table has a key that the archive's rows need not keep to",
			   "Recover without option \"duplicates\", and set it afterwards.");
}

static void
adopt_columns(Recovery *r)
{
	const Ced__Description *description = r->survey.description;
	const int16 *map = ced_description_map(r->table, description);

	for (size_t i = 0; i < description->n_columns; i++)
	{
		const Ced__ArchiveColumn *archived = description->columns[i];
		int column = ced_table_find_column(r->table, map[archived->attnum]);

		if (column < 0)
			refuse(r, ERRCODE_UNDEFINED_COLUMN,
				   psprintf("the table lacks the archive's column %s %s",
							quote_identifier(archived->name), ced_description_type_name(archived)),
				   "Add that column, or rename the one that it used to be.");
		ced_description_check_type(r->table, column, archived, r->shipment.path);
		adopt_fill(r->table, column, archived->fill);
	}
	CommandCounterIncrement();
	ced_description_check_time(r->table, description, r->shipment.path);
	check_key(r, map);

	for (int i = 0; i < r->survey.live.count; i++)
		*ced_segments_append(&r->adopted) = r->survey.live.items[i];
	ced_segments_renumber(r->adopted.items, r->adopted.count, map,
						  ced_table_time_column(r->table)->attnum);
}

static CedSegmentInfo *
with_own_bitmap(CedSegmentInfo *segment)
{
	size_t size = CED_BITMAP_BYTES(segment->nrows);

	if (segment->deleted != NULL)
		segment->deleted = memcpy(palloc(size), segment->deleted, size);
	return segment;
}

/* One that both have stays on the disk, without the rows that either has deleted. */
static void
unite(CedSegmentInfo *adopted, const CedSegmentInfo *own)
{
	adopted->file_xid = own->file_xid;
	adopted->bytes = own->file_xid == 0 ? ced_manifest_inline_bytes(own, SnapshotSelf) : NULL;
	for (uint32 row = 0; own->deleted != NULL && row < Min(own->nrows, adopted->nrows); row++)
		if (ced_bit_test(own->deleted, row))
			ced_segment_strike(adopted, row);
}

/* One that the archive once had, and has no more, was merged or deleted by a later commit. */
static void
sort_out_segments(Recovery *r)
{
	CedMarks marks = ced_marks_read(r->table->relid, SnapshotSelf);

	for (int i = 0; i < r->adopted.count; i++)
		with_own_bitmap(&r->adopted.items[i]);
	for (const CedSegmentInfo *own = r->before->items; own < r->before->items + r->before->count;
		 own++)
	{
		CedSegmentInfo *same = ced_manifest_find(&r->adopted, own);

		if (same != NULL)
			unite(same, own);
		else if (r->is_ancestor && (ced_is_archived(marks, own) || ced_is_cold(own)))
			continue;
		else if (ced_is_cold(own))
			refuse(r, ERRCODE_DATA_CORRUPTED, "the table has cold rows that this archive lacks",
				   "Restore the cloud, or give them up with ced.drop_segment().");
		else
			r->own = lappend(r->own, with_own_bitmap(memcpy(palloc(sizeof(CedSegmentInfo)), own,
															sizeof(CedSegmentInfo))));
	}
}

static void
report_doubt(const Recovery *r, int64 time, const char *doubt)
{
	refuse(
		r, ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION,
		psprintf("it has a row at time %s %s", ced_time_text(r->table, time), doubt),
		"Copy the table's rows from that time on to another table, and delete them here, which leaves the archive alone. "
		"Then recover, and insert those that you want.");
}

/* The earliest time of a live row within "times", or the end of time. */
static int64
earliest_row(const Recovery *r, const CedSegmentInfo *segment, CedSpan times)
{
	CedTimeReader reader = ced_time_reader_open(r->table, segment, SnapshotSelf);
	int64 earliest = PG_INT64_MAX;

	for (int page = 0; page < reader.npages; page++)
	{
		const int64 *keys = ced_time_reader_page(&reader, page);
		CedRows rows;

		ced_page_live_rows(segment->nrows, page, segment->deleted, &rows);
		ced_foreach_row(row, &rows)
			if (keys[row] >= times.low && keys[row] <= times.high)
				earliest = Min(earliest, keys[row]);
	}
	return earliest;
}

/* In a table from a dump, rows among copies of archived ones may be new, or have been deleted
 * since. */
static void
check_leftovers(const Recovery *r)
{
	const Interval *retention = r->table->options.retention;
	CedSpan doubtful = {retention != NULL ? ced_time_at(r->table, ced_instant_ago(retention))
										  : PG_INT64_MIN,
						PG_INT64_MIN};
	int64 earliest = PG_INT64_MAX;
	ListCell *cell;

	if (r->adopted.count > 0)
		doubtful.high = Max(r->adopted.items[r->adopted.count - 1].max_time, PG_INT64_MIN + 1) - 1;
	foreach(cell, r->own)
	{
		const CedSegmentInfo *own = lfirst(cell);

		if (own->ndeleted < own->nrows &&
			own->ndeleted > ced_manifest_find(r->before, own)->ndeleted)
		{
			int64 time = earliest_row(r, own, doubtful);

			earliest = Min(earliest, time);
		}
	}
	if (earliest != PG_INT64_MAX)
		report_doubt(
			r, earliest,
			"that the archive lacks, among rows that it has: it may be new, or have been deleted since");
}

/* What a table that is no copy of the archive holds, it has written later.  A rollup knows best. */
static void
settle_clashes(const Recovery *r, CedReconciliation found)
{
	CedDuplicates duplicates = r->table->options.duplicates;
	bool is_copy = r->is_ancestor || found.doubles > 0;
	bool is_rollup = ced_rollup_find(r->table->relid, NULL) != NULL;
	int64 earliest = PG_INT64_MAX;
	ListCell *cell;

	foreach(cell, found.clashes)
		earliest = Min(earliest, ((CedClash *) lfirst(cell))->time);
	if (found.clashes != NIL && !is_rollup && (is_copy || duplicates == CED_DUPLICATES_ERROR))
		report_doubt(r, earliest,
					 "that the archive has with other values, and either may be the newer");
	if (!is_rollup && !r->is_ancestor)
		check_leftovers(r);
	foreach(cell, found.clashes)
	{
		const CedClash *clash = lfirst(cell);

		if (is_rollup || duplicates == CED_DUPLICATES_REPLACE)
			ced_segment_strike(clash->archived, clash->archived_row);
		else if (duplicates == CED_DUPLICATES_IGNORE)
			ced_segment_strike(clash->own, clash->own_row);
	}
}

/* Returns the number of live rows. */
static int64
add_segment(Oid relid, const CedSegmentInfo *segment, const bytea *bytes)
{
	if (segment->ndeleted == segment->nrows)
		return 0;
	ced_manifest_add(relid, segment, bytes, GetCurrentCommandId(true));
	if (segment->ndeleted > 0)
		ced_manifest_add_deletion(relid, segment, segment->deleted, GetCurrentCommandId(true));
	return segment->nrows - segment->ndeleted;
}

/* Returns the number of rows that the table has gained. */
static int64
replace_manifest(Recovery *r)
{
	Oid relid = r->table->relid;
	int64 gained = 0;
	ListCell *cell;

	foreach(cell, r->own)
	{
		CedSegmentInfo *own = lfirst(cell);

		own->bytes = own->file_xid == 0 ? ced_manifest_inline_bytes(own, SnapshotSelf) : NULL;
	}
	for (int i = 0; i < r->before->count; i++)
		gained -= r->before->items[i].nrows - r->before->items[i].ndeleted;
	ced_manifest_remove_all(relid, false);
	for (int i = 0; i < r->adopted.count; i++)
		gained += add_segment(relid, &r->adopted.items[i], r->adopted.items[i].bytes);
	foreach(cell, r->own)
		gained += add_segment(relid, lfirst(cell), ((CedSegmentInfo *) lfirst(cell))->bytes);
	CommandCounterIncrement();
	return gained;
}

/* The old edge's retention has cut through windows that this one's rollups know nothing of. */
static void
tell_rollups(const Recovery *r)
{
	const CedTable *table = r->table;
	ListCell *cell;

	ced_followers_note_all(table, r->before);
	ced_followers_note_all(table, &r->adopted);
	foreach(cell, table->options.retention != NULL ? ced_rollups_of(table->relid, NULL) : NIL)
	{
		ced_spans_add(&((CedRollup *) lfirst(cell))->frozen, PG_INT64_MIN,
					  ced_time_at(table, ced_instant_ago(table->options.retention)));
		ced_rollup_store(lfirst(cell));
	}
}

static int64
recover(CedTable *table)
{
	Recovery r = {.table = table,
				  .target = ced_remote_list_files(table, SnapshotSelf),
				  .shipment = ced_shipment_read(table)};
	int64 gained;

	ced_refusal_raise(ced_survey(r.target, true, &r.survey), "recover", r.target);
	if (r.survey.version.token == 0)
		refuse(&r, ERRCODE_UNDEFINED_OBJECT, "the cloud has no archive there",
			   "View ced.archives on the cloud lists the paths.");
	if (ced_ship_may_advance(table->relid, &r.shipment, &r.survey.version))
		return 0;

	r.is_ancestor = r.shipment.version.lineage == r.survey.version.lineage &&
					r.shipment.version.sequence <= r.survey.version.sequence;
	r.before = ced_manifest_list(table->relid, SnapshotSelf);
	adopt_columns(&r);
	sort_out_segments(&r);
	settle_clashes(&r, ced_reconcile(table, r.own, &r.adopted));
	gained = replace_manifest(&r);
	tell_rollups(&r);

	ForceSyncCommit();
	r.shipment.version = r.survey.version;
	r.shipment.description = r.survey.description_crc;
	r.shipment.as_of = 0;
	ced_refusal_raise(ced_take_over(r.target, &r.shipment.version), "recover", r.target);
	ced_shipment_write(table->relid, &r.shipment,
					   ced_survey_marks(&r.survey, ced_manifest_list(table->relid, SnapshotSelf)));
	return gained;
}

PG_FUNCTION_INFO_V1(ced_recover);

Datum
ced_recover(PG_FUNCTION_ARGS)
{
	int64 gained = 0;
	ListCell *cell;

	PreventCommandIfReadOnly("ced.recover()");
	foreach(cell, ced_owned_tables(PG_GETARG_OID(0), AccessShareLock))
	{
		CedTable *table;

		/* Before the lock that stops writers, since a shipment may take a while. */
		ced_ship_lock(lfirst_oid(cell));
		table = ced_table_open(lfirst_oid(cell), ShareRowExclusiveLock);
		if (table->options.sync != CED_SYNC_ARCHIVE)
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("table \"%s\" is not archived", RelationGetRelationName(table->rel)),
					errhint("Give it the options sync 'archive' and the archive's path."));
		ced_remote_require_link(table);
		ced_writer_check_idle(table->rel, "ced.recover()");
		ced_lock_writers(table->relid, ExclusiveLock, true);
		CheckTableForSerializableConflictIn(table->rel);
		gained += recover(table);
		ced_edition_advance(table->relid);
		ced_table_changed(table);
		ced_table_close(table);
	}
	PG_RETURN_INT64(gained);
}
