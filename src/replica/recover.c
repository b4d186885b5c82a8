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

#include "lock/lock.h"
#include "replica/ownership.h"
#include "replica/reconcile.h"
#include "replica/ship.h"
#include "store/change_count.h"
#include "store/description.h"
#include "store/fill.h"
#include "store/row_reader.h"
#include "store/stamp.h"
#include "times/times.h"
#include "upkeep/excerpts.h"
#include "write/rollup_changes.h"
#include "write/writer.h"

typedef struct Recovery
{
	CedTable *table;
	const CedReplica *target;
	CedSegmentSet shipment;
	CedSurvey survey;
	CedSegmentList *before; /* the table's segments */
	CedSegmentList live;	/* the archive's, as cold ones */
	CedSegmentList adopted; /* the same, as the table will have them */
	List *own;				/* copies of those of "before" that the archive knows nothing of */
	bool is_kin;			/* the table has had some version of this archive */
	bool is_ancestor;		/* the archive comes from that version */
} Recovery;

static void refuse(const Recovery *r, int sqlstate, const char *reason, const char *hint)
	__attribute__((noreturn));

static void
refuse(const Recovery *r, int sqlstate, const char *reason, const char *hint)
{
	ced_refusal_raise((CedRefusal){sqlstate, reason, hint}, "recover", r->target);
	pg_unreachable();
}

static bool
is_same_value(const Ced__Value *a, const Ced__Value *b)
{
	return a == NULL || b == NULL
			   ? a == b
			   : a->number == b->number &&
					 ced_bytes_compare(a->data.data, a->data.len, b->data.data, b->data.len) == 0;
}

/* A table has one value for all the segments that are older than a column. */
static void
adopt_fill(const Recovery *r, int column, const Ced__Value *fill)
{
	CedTable *table = r->table;
	CedTableColumn *own = &table->columns[column];
	bool is_needed = false;
	ListCell *cell;

	for (int i = 0; i < r->adopted.count; i++)
		is_needed |= ced_segment_find_column(&r->adopted.items[i], own->attnum) < 0;
	if (!is_needed || is_same_value(own->fill, fill))
		return;
	foreach(cell, r->own)
		if (ced_segment_find_column(lfirst(cell), own->attnum) < 0)
		{
			const char *name = quote_identifier(ced_table_column_name(table, column));

			refuse(
				r, ERRCODE_INVALID_TABLE_DEFINITION,
				psprintf(
					"column %s was added with one default here, and with another in the archive",
					name),
				psprintf(
					"Have the table's own rows store their values, with UPDATE ... SET %s = %s. Then recover.",
					name, name));
		}
	ced_fill_remove(table->relid, own->attnum);
	own->fill = NULL;
	if (fill != NULL)
		ced_fill_add(
			table, column,
			own->codec.kind == CED_BYTES
				? ced_bytes_datum(&own->codec, (const char *) fill->data.data, fill->data.len)
				: ced_codec_datum(&own->codec, fill->number));
}

static void
adopt_fills(const Recovery *r)
{
	const Ced__Description *description = r->survey.set.description;
	const int16 *map = ced_description_map(r->table, description);

	ced_fill_load(r->table);
	for (size_t i = 0; i < description->n_columns; i++)
		adopt_fill(r, ced_table_find_column(r->table, map[description->columns[i]->attnum]),
				   description->columns[i]->fill);
	CommandCounterIncrement();
}

static void
check_key(const Recovery *r, const int16 *map)
{
	const Ced__Description *archived = r->survey.set.description;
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
	const Ced__Description *description = r->survey.set.description;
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
	}
	ced_description_check_time(r->table, description, r->shipment.path);
	check_key(r, map);

	ced_foreach_segment(segment, &r->live)
		*ced_segments_append(&r->adopted) = *segment;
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
	for (int i = 0; i < r->adopted.count; i++)
		with_own_bitmap(&r->adopted.items[i]);
	ced_foreach_segment(own, r->before)
	{
		CedSegmentInfo *same = ced_manifest_find(&r->adopted, own);

		if (same != NULL)
			unite(same, own);
		else if (r->is_ancestor && (ced_set_has(&r->shipment, own) || ced_is_cold(own)))
			continue;
		else if (ced_is_cold(own))
			refuse(r, ERRCODE_DATA_CORRUPTED, "the table has cold rows that this archive lacks",
				   "Restore the cloud, or give them up with ced.drop_segment().");
		else if (own->ndeleted < own->nrows)
			r->own = lappend(r->own, with_own_bitmap(memcpy(palloc(sizeof(CedSegmentInfo)), own,
															sizeof(CedSegmentInfo))));
	}
}

static void
report_doubt(const Recovery *r, int64 time, const char *doubt)
{
	refuse(
		r, ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION,
		psprintf("the table has a row at time %s %s", ced_time_text(r->table, time), doubt),
		"Copy the table's rows from that time on to another table, and delete them here, which leaves the archive alone. "
		"Then recover, and insert those that you want.");
}

/* Lowers "earliest" to the time of each live row within "times".  Returns whether there is one. */
static bool
find_earliest_row(const Recovery *r, const CedSegmentInfo *segment, CedSpan times, int64 *earliest)
{
	CedTimeReader reader = ced_time_reader_open(r->table, segment, SnapshotSelf);
	bool found = false;

	for (int page = 0; page < reader.npages; page++)
	{
		const int64 *keys = ced_time_reader_page(&reader, page);
		CedRows rows;

		ced_page_live_rows(segment->nrows, page, segment->deleted, &rows);
		ced_foreach_row(row, &rows)
			if (keys[row] >= times.low && keys[row] <= times.high)
			{
				*earliest = Min(*earliest, keys[row]);
				found = true;
			}
	}
	return found;
}

/* The latest time at which a row of this segment may be one that the archive has deleted. */
static int64
end_of_doubt(const Recovery *r, const CedSegmentInfo *own)
{
	int64 latest =
		r->adopted.count > 0 ? r->adopted.items[r->adopted.count - 1].max_time : PG_INT64_MIN;

	/* It came with a backup, a standby or a dump; or was archived before or after a fork. */
	if (!ced_is_stamped(&own->id) || (r->is_kin && ced_set_has(&r->shipment, own)))
		return PG_INT64_MAX;

	/* This server has written the archive, or is an image of the disk of one that has. */
	if (r->is_kin && ced_shipment_owns_epoch(r->table->relid, r->shipment.version.epoch))
		return ced_times_have_unit(r->table)
				   ? Max(latest,
						 ced_time_at(r->table, r->survey.set.as_of + ced_times_doubt(r->table)))
				   : latest;

	/* Rows among copies of archived ones may have been loaded from an export. */
	if (own->ndeleted > ced_manifest_find(r->before, own)->ndeleted && latest > PG_INT64_MIN)
		return latest - 1;
	return PG_INT64_MIN;
}

static void
check_leftovers(const Recovery *r)
{
	const Interval *retention = r->table->options.retention;
	int64 expired =
		retention != NULL ? ced_time_at(r->table, ced_instant_ago(retention)) : PG_INT64_MIN;
	bool found = false;
	int64 earliest = PG_INT64_MAX;
	ListCell *cell;

	foreach(cell, r->own)
	{
		const CedSegmentInfo *own = lfirst(cell);
		CedSpan doubtful = {expired, end_of_doubt(r, own)};

		if (own->ndeleted < own->nrows && doubtful.high > PG_INT64_MIN)
			found |= find_earliest_row(r, own, doubtful, &earliest);
	}
	if (found)
		report_doubt(r, earliest,
					 "that the archive lacks: it may be new, or have been deleted since");
}

/* What a table that is no copy of the archive holds, it has written later.  A rollup knows best. */
static void
settle_clashes(const Recovery *r, CedReconciliation found)
{
	CedDuplicates duplicates = r->table->options.duplicates;
	bool is_copy = r->is_kin || found.doubles > 0;
	bool is_rollup = ced_rollup_find(r->table->relid, NULL) != NULL;
	int64 earliest = PG_INT64_MAX;
	ListCell *cell;

	foreach(cell, found.clashes)
	{
		earliest = Min(earliest, ((CedClash *) lfirst(cell))->time);
		is_copy |= !ced_is_stamped(&((CedClash *) lfirst(cell))->own->id);
	}
	if (found.clashes != NIL && !is_rollup && (is_copy || duplicates == CED_DUPLICATES_ERROR))
		report_doubt(r, earliest,
					 "that the archive has with other values, and either may be the newer");
	if (!is_rollup)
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

static void
add_segment(Oid relid, const CedSegmentInfo *segment)
{
	if (segment->ndeleted == segment->nrows)
		return;
	ced_manifest_add(relid, segment, segment->bytes, GetCurrentCommandId(true));
	if (segment->ndeleted > 0)
		ced_manifest_add_deletion(relid, segment, segment->deleted, GetCurrentCommandId(true));
}

static void
replace_manifest(Recovery *r)
{
	Oid relid = r->table->relid;
	ListCell *cell;

	foreach(cell, r->own)
	{
		CedSegmentInfo *own = lfirst(cell);

		own->bytes = own->file_xid == 0 ? ced_manifest_inline_bytes(own, SnapshotSelf) : NULL;
	}
	ced_manifest_remove_all(relid, false);
	for (int i = 0; i < r->adopted.count; i++)
		add_segment(relid, &r->adopted.items[i]);
	foreach(cell, r->own)
		add_segment(relid, lfirst(cell));
	CommandCounterIncrement();
}

/* The old edge's retention has cut through windows that this one's rollups know nothing of. */
static void
tell_rollups(const Recovery *r)
{
	const CedTable *table = r->table;
	ListCell *cell;

	ced_changes_note_all(table, r->before);
	ced_changes_note_all(table, &r->adopted);
	foreach(cell, table->options.retention != NULL ? ced_rollups_of(table->relid, NULL) : NIL)
	{
		ced_spans_add(&((CedRollup *) lfirst(cell))->frozen, PG_INT64_MIN,
					  ced_time_at(table, ced_instant_ago(table->options.retention)));
		ced_rollup_store(lfirst(cell));
	}
}

/* The versions by which the archive came to be, the present one last. */
static const Ced__Version *
version_at(const Recovery *r, size_t i)
{
	return i < r->survey.history.n_versions ? r->survey.history.versions[i]
											: &r->survey.set.version;
}

static bool
is_ancestor(const Recovery *r)
{
	const Ced__Version *own = &r->shipment.version;

	for (size_t i = 0; r->is_kin && i <= r->survey.history.n_versions; i++)
		if (version_at(r, i)->token == own->token ||
			(version_at(r, i)->epoch == own->epoch && version_at(r, i)->sequence > own->sequence))
			return true;
	return false;
}

/* A takeover that no commit has followed has changed no row. */
static bool
has_every_commit(const Recovery *r)
{
	size_t i = r->survey.history.n_versions;

	for (; !ced_ship_is_ahead(r->table->relid, &r->shipment, version_at(r, i)); i--)
		if (i == 0 || version_at(r, i - 1)->sequence + 1 != version_at(r, i)->sequence)
			return false;
	return true;
}

/* The live rows of "list", in all its segments or in those that "among" has too. */
static int64
count_rows(const CedSegmentList *list, const CedSegmentList *among)
{
	int64 rows = 0;

	ced_foreach_segment(segment, list)
		if (among == NULL || ced_manifest_find(among, segment) != NULL)
			rows += ced_live_rows(segment);
	return rows;
}

/* The table stays as it is.  But one that has been emptied may well be a copy for experiments. */
static void
check_successor(const Recovery *r)
{
	const CedSegmentList *archived = &r->live;

	ced_refusal_raise(ced_ship_check_cold(r->before, &r->survey.set), "recover", r->target);
	if (count_rows(archived, r->before) == 0 &&
		count_rows(r->before, NULL) < count_rows(archived, NULL))
		refuse(
			r, ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION,
			"the table has been emptied or rewritten, and has fewer rows than the archive",
			"To keep the archive's rows, create the table anew and recover that. To give them up, run ced.drop_archive() on the cloud.");
}

static void
join_archive(Recovery *r)
{
	r->is_kin = r->shipment.version.lineage == r->survey.set.version.lineage;
	r->is_ancestor = is_ancestor(r);
	Assert(r->is_kin || !r->is_ancestor);
	adopt_columns(r);
	sort_out_segments(r);
	adopt_fills(r);
	settle_clashes(r, ced_reconcile(r->table, r->own, &r->adopted));
	replace_manifest(r);
	tell_rollups(r);
}

/* Returns the number of rows that the table has gained. */
static int64
recover(CedTable *table)
{
	Recovery r = {.table = table,
				  .target = ced_replica_require(table),
				  .shipment = ced_shipment_list(table, SnapshotSelf),
				  .before = ced_manifest_list(table->relid, SnapshotSelf)};
	const CedSegmentList *after;

	ced_refusal_raise(ced_survey(r.target, true, &r.survey), "recover", r.target);
	if (r.survey.set.version.token == 0)
		refuse(&r, ERRCODE_UNDEFINED_OBJECT, "the cloud has no archive there",
			   "View ced.archives on the cloud lists the paths.");
	if (ced_ship_may_advance(table->relid, &r.shipment, &r.survey.set.version))
	{
		ereport(NOTICE,
				errmsg("table \"%s\" already writes archive \"%s\", so there is nothing to recover",
					   r.target->name, r.shipment.path));
		return 0;
	}
	ced_refusal_raise(ced_ownership_check(GetUserId(), r.target, &r.survey), "recover", r.target);
	ced_foreach_segment(held, &r.survey.set.segments)
	{
		held->file_xid = CED_COLD;
		if (held->ndeleted != CED_LOOSE)
			*ced_segments_append(&r.live) = *held;
	}
	ced_segments_sort(&r.live);
	if (has_every_commit(&r))
		check_successor(&r);
	else
		join_archive(&r);

	ForceSyncCommit();
	after = ced_manifest_list(table->relid, SnapshotSelf);
	r.shipment = r.survey.set;
	r.shipment.as_of = 0;
	ced_refusal_raise(ced_take_over(r.target, &r.shipment.version), "recover", r.target);
	ced_survey_loosen(&r.shipment, after);
	ced_shipment_write(table->relid, &r.shipment);
	ereport(
		NOTICE,
		errmsg("table \"%s\" had " INT64_FORMAT " rows and its archive " INT64_FORMAT
			   ", and now it has " INT64_FORMAT,
			   r.target->name, count_rows(r.before, NULL), count_rows(&r.live, NULL),
			   count_rows(after, NULL)),
		errdetail("Of its own rows, " INT64_FORMAT
				  " were removed: the archive has them too, or has changed or deleted them since.",
				  count_rows(r.before, NULL) - count_rows(after, r.before)));
	return count_rows(after, NULL) - count_rows(r.before, NULL);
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
		ced_writer_check_idle(table->rel, "ced.recover()");
		ced_lock_out_writers(table->relid);
		CheckTableForSerializableConflictIn(table->rel);
		gained += recover(table);
		ced_excerpts_renew(table, true);
		ced_change_count_advance(table->relid);
		ced_table_changed(table);
		ced_table_close(table);
	}
	PG_RETURN_INT64(gained);
}
