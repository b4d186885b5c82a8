/*
 * recover.c
 *		ced.recover(): no row that the table or its archive has is removed, changed or doubled.
 *
 * A table that has every commit of the archive stays as it is.  Any other gets the archive's
 * segments, as cold ones, and keeps the rows that are new.  See README.md.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/predicate.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "lock/lock.h"
#include "replica/conform.h"
#include "replica/ownership.h"
#include "replica/reconcile.h"
#include "replica/recover.h"
#include "replica/ship.h"
#include "rollup/portable.h"
#include "rollup/refresh.h"
#include "store/change_count.h"
#include "store/description.h"
#include "store/removal.h"
#include "store/stamp.h"
#include "times/times.h"
#include "upkeep/cap.h"
#include "upkeep/declaration.h"
#include "upkeep/excerpts.h"
#include "upkeep/offload.h"
#include "write/rollup_changes.h"
#include "write/writer.h"

struct CedRecovery
{
	CedTable *table;
	CedReplica *target;
	CedSegmentSet shipment;
	CedSurvey survey;
	bool is_needless;
	bool is_recreated;
	bool is_rollup;
	int64 expired;			/* rows before this time are due to be dropped */
	CedSegmentList *before; /* the table's segments */
	CedSegmentList live;	/* the archive's, as cold ones */
	CedSegmentList adopted; /* the same, as the table will have them */
	CedSegmentList own;		/* those of "before", without the rows that "adopted" has */
};

/* There is one way out of every doubt, since an empty table always recovers. */
static void
refuse_rows(const CedRecovery *r, const char *reason, int64 own_from)
{
	ced_refuse_recovery(
		r->target, ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION, reason,
		psprintf(
			"%sTRUNCATE the table, which leaves the archive alone, and recover. Then repeat the changes that you want. "
			"If the table is to replace the archive, run ced.drop_archive() on the cloud instead.",
			own_from < PG_INT64_MAX ? psprintf("Copy the rows from time %s on to another table. ",
											   ced_time_text(r->table, own_from))
									: ""));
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

static void
check_verdict(const CedRecovery *r, CedVerdict verdict, bool has_deleted)
{
	static const char *const doubts[] = {
		[CED_DOUBT_LACKING] = "that the archive lacks: it may be new, or have been deleted since",
		[CED_DOUBT_DIFFERENT] =
			"that the archive has with other values, and either may be the newer",
		[CED_DOUBT_EQUAL] = "that equals an archived one: it may be a copy, or a second row"};

	if (verdict.doubt != CED_NO_DOUBT)
		refuse_rows(r,
					psprintf("the table has a row at time %s %s",
							 ced_time_text(r->table, verdict.doubt_time), doubts[verdict.doubt]),
					verdict.own_from);
	if (has_deleted && !r->is_rollup &&
		count_rows(&r->adopted, NULL) + count_rows(&r->own, NULL) > count_rows(r->before, NULL))
		refuse_rows(r, "the table has deleted or changed rows, which the archive would bring back",
					verdict.own_from);
}

static bool
is_live(const CedSegmentInfo *segment, uint32 row)
{
	return segment->deleted == NULL || !ced_bit_test(segment->deleted, row);
}

/*
 * A segment that both have stays on the disk, and its common rows need no comparing.
 * Returns whether the table has deleted one that the archive has.
 */
static bool
share_segment(const CedRecovery *r, CedSegmentInfo *adopted, CedSegmentInfo *own)
{
	bool has_deleted = false;

	if (adopted->nrows != own->nrows || adopted->ncolumns != own->ncolumns ||
		adopted->size != own->size || adopted->checksum != own->checksum)
		ced_refuse_recovery(r->target, ERRCODE_DATA_CORRUPTED,
							"the cloud's list does not fit a segment of the table", NULL);
	for (int i = 0; i < own->ncolumns; i++)
		if (adopted->attnums[i] != 0 && adopted->attnums[i] != own->attnums[i])
			refuse_rows(r, "the archive has the table's values in another column", PG_INT64_MAX);
	adopted->attnums = own->attnums;
	adopted->file_xid = own->file_xid;
	adopted->bytes = own->bytes;
	for (uint32 row = 0; row < own->nrows; row++)
		if (is_live(adopted, row))
		{
			has_deleted |= !is_live(own, row);
			ced_segment_strike(own, row);
		}
	return has_deleted;
}

/* Sets "adopted" and "own".  Returns whether the table has deleted rows of the archive. */
static bool
sort_out_segments(CedRecovery *r)
{
	bool has_deleted = ced_removal_is_noted(r->table->relid);

	ced_foreach_segment(segment, &r->live)
		*ced_segments_append(&r->adopted) = *segment;
	ced_segments_renumber(r->adopted.items, r->adopted.count,
						  ced_description_map(r->table, r->survey.set.description),
						  ced_table_time_column(r->table)->attnum);
	ced_foreach_segment(segment, r->before)
	{
		CedSegmentInfo *same = ced_manifest_find(&r->adopted, segment);
		CedSegmentInfo own = *segment;
		size_t size = CED_BITMAP_BYTES(own.nrows);

		own.deleted = own.deleted != NULL ? memcpy(palloc(size), own.deleted, size) : NULL;
		own.bytes = own.file_xid == 0 ? ced_manifest_inline_bytes(&own, SnapshotSelf) : NULL;
		if (same != NULL)
			has_deleted |= share_segment(r, same, &own) && own.min_time >= r->expired;
		if (ced_live_rows(&own) == 0 || (same != NULL && r->is_rollup) ||
			(ced_is_cold(&own) && own.max_time < r->expired))
			continue;
		if (ced_is_cold(&own) && ced_set_find(&r->survey.set, &own.id) == NULL)
			refuse_rows(r,
						"the table has cold rows that the archive has deleted or rewritten since",
						own.min_time);
		*ced_segments_append(&r->own) = own;
	}
	return has_deleted;
}

/* The latest time at which a row of this segment may have been in the archive. */
static int64
copied_until(const CedRecovery *r, const CedSegmentInfo *own)
{
	bool is_kin = r->shipment.version.lineage == r->survey.set.version.lineage;
	int64 latest = r->live.count > 0 ? r->live.items[r->live.count - 1].max_time : PG_INT64_MIN;

	/* It came with a backup, a standby or a dump, or has been archived. */
	if (!ced_is_stamped(&own->id) || ced_set_has(&r->survey.set, own) ||
		(is_kin && ced_set_has(&r->shipment, own)))
		return PG_INT64_MAX;

	/* An image of a server's disk cannot tell its own rows from the original's. */
	if (!is_kin || !ced_shipment_owns_epoch(r->table->relid, r->shipment.version.epoch))
		return PG_INT64_MIN;
	if (!ced_times_have_unit(r->table))
		return latest;
	return Max(latest, ced_time_at(r->table, r->survey.set.as_of + ced_times_doubt(r->table)));
}

static void
add_segments(Oid relid, const CedSegmentList *list)
{
	ced_foreach_segment(segment, list)
	{
		if (ced_live_rows(segment) == 0)
			continue;
		ced_manifest_add(relid, segment, segment->bytes, GetCurrentCommandId(true));
		if (segment->ndeleted > 0)
			ced_manifest_add_deletion(relid, segment, segment->deleted, GetCurrentCommandId(true));
	}
	CommandCounterIncrement();
}

/* A segment that belongs on the disk stays there, so that the archiver need not fetch it again. */
static void
read_archived(const CedRecovery *r, CedSegmentInfo segment, bool belongs_here,
			  CedReconciler *reconciler, CedRowCheck *check)
{
	CedRowReader *reader;

	if (belongs_here)
	{
		const char *bytes = ced_offload_download(r->target, &segment);

		ced_offload_move(r->table, &segment, bytes);
		segment.file_xid = 0;
		segment.bytes = cstring_to_text_with_len(bytes, (int) segment.size);
	}
	reader = ced_row_reader_open(r->table, &segment, SnapshotSelf);
	if (reader->readers[r->table->layout.time_column] == NULL)
		ced_damaged(reader->segment->source->name, "It has no time column.");
	for (int page = 0; page < (int) CED_PIECES(segment.nrows, CED_PAGE_ROWS); page++)
	{
		const CedStats *times =
			ced_column_page_stats(reader->readers[r->table->layout.time_column], page);
		bool is_compared = ced_reconcile_wants(reconciler, times->min, times->max);

		if ((!is_compared && check == NULL) || !ced_row_reader_load(reader, page))
			continue;
		if (is_compared)
			ced_reconcile_add_archived(reconciler, reader);
		if (check != NULL)
			ced_conform_page(check, reader);
	}
}

/* Reads once each of the archive's segments that has rows to compare or to check. */
static void
read_archive(const CedRecovery *r, CedReconciler *reconciler)
{
	CedRowCheck *check =
		ced_conform_begin(r->table, r->target, r->survey.set.description, r->is_recreated);
	MemoryContext reading =
		AllocSetContextCreate(CurrentMemoryContext, "ced segment", ALLOCSET_DEFAULT_SIZES);
	CedSegmentSet wanted = {0};
	ListCell *cell;

	foreach(cell, ced_offload_to_fetch(r->table, ced_cap_room(r->table)))
		*ced_segments_append(&wanted.segments) = *(CedSegmentInfo *) lfirst(cell);
	ced_set_sort(&wanted);
	ced_foreach_segment(segment, &r->adopted)
		if (ced_reconcile_wants(reconciler, segment->min_time, segment->max_time) || check != NULL)
		{
			MemoryContext caller = MemoryContextSwitchTo(reading);

			read_archived(r, *segment, ced_set_has(&wanted, segment), reconciler, check);
			MemoryContextReset(MemoryContextSwitchTo(caller));
		}
	MemoryContextDelete(reading);
	if (check != NULL)
		ced_conform_end(check);
}

static void
freeze_until(CedRollup *rollup, int64 time)
{
	ced_lock_out_writers(rollup->relid);
	ced_spans_add(&rollup->frozen, PG_INT64_MIN, time);
	ced_rollup_store(rollup);
}

/* The old edge's retention has cut through windows that this one's rollups have counted whole. */
static void
tell_rollups(const CedRecovery *r)
{
	ListCell *cell;

	ced_changes_note_all(r->table, r->before);
	ced_changes_note_all(r->table, &r->adopted);
	foreach(cell, r->expired > PG_INT64_MIN ? ced_rollups_of(r->table->relid, NULL) : NIL)
		if (!ced_manifest_is_empty(((CedRollup *) lfirst(cell))->relid))
			freeze_until(lfirst(cell), r->expired);
}

/* Release 0.2 archived no history, so whatever is older than the source may be all there is. */
static void
restore_history(const CedRecovery *r)
{
	const bytea *state =
		ced_declaration_state(ced_description_declaration(r->survey.set.description));
	CedRollup *rollup = ced_rollup_find(r->table->relid, NULL);
	int64 oldest = ced_table_range(rollup->source, SnapshotSelf).low;
	CedSpans counted;

	if (state != NULL)
	{
		ced_rollup_import(rollup->relid, state);
		return;
	}
	counted = ced_rollup_counted_times(rollup);
	ced_spans_pack(&counted);
	if (counted.count > 0 && counted.items[0].low < oldest)
		freeze_until(rollup, Min(oldest, counted.items[counted.count - 1].high));
}

static void
join_archive(CedRecovery *r)
{
	CedReconciler *reconciler;
	bool has_deleted;

	ced_conform_definition(r->table, r->target, &r->survey.set, r->is_recreated);
	has_deleted = sort_out_segments(r);
	ced_conform_fills(r->table, r->target, r->survey.set.description, &r->adopted, r->before);

	reconciler = ced_reconcile_begin(r->table, r->expired, r->is_rollup);
	ced_foreach_segment(own, &r->own)
		ced_reconcile_add_own(reconciler, own, copied_until(r, own));

	/* From here on, cold rows are read from this archive. */
	ced_manifest_remove_all(r->table->relid, false);
	add_segments(r->table->relid, &r->adopted);
	ced_shipment_write(r->table->relid, &r->survey.set);
	ced_removal_clear(r->table->relid);
	read_archive(r, reconciler);
	check_verdict(r, ced_reconcile_end(reconciler), has_deleted);

	ced_foreach_segment(own, &r->own)
		if (ced_live_rows(own) > 0 && ced_is_cold(own))
			refuse_rows(r, "the table has cold rows that the archive lacks", own->min_time);
	add_segments(r->table->relid, &r->own);
	if (r->is_rollup)
		restore_history(r);
	tell_rollups(r);
}

/* The versions by which the archive came to be, the present one last. */
static const Ced__Version *
version_at(const CedRecovery *r, size_t i)
{
	return i < r->survey.history.n_versions ? r->survey.history.versions[i]
											: &r->survey.set.version;
}

/* A takeover that no commit has followed has changed no row. */
static bool
has_every_commit(const CedRecovery *r)
{
	size_t i = r->survey.history.n_versions;

	for (; !ced_ship_is_ahead(r->table->relid, &r->shipment, version_at(r, i)); i--)
		if (i == 0 || version_at(r, i - 1)->sequence + 1 != version_at(r, i)->sequence)
			return false;
	return true;
}

/* The table stays as it is.  But one that has been emptied may well be a copy for experiments. */
static void
check_successor(const CedRecovery *r)
{
	ced_refusal_raise(ced_ship_check_cold(r->before, &r->survey.set), "recover", r->target);
	if (count_rows(&r->live, r->before) == 0 &&
		count_rows(r->before, NULL) < count_rows(&r->live, NULL) &&
		r->live.items[r->live.count - 1].max_time >= r->expired)
		ced_refuse_recovery(
			r->target, ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION,
			"the table has been emptied or rewritten, and has fewer rows than the archive",
			"To keep the archive's rows, create the table anew and recover that. To give them up, run ced.drop_archive() on the cloud.");
}

/* A table that has been given the path of another archive means that one, and no rename. */
static void
find_archive(CedRecovery *r)
{
	Ced__TableRef *own = r->target->ref;
	const char *path = ced_table_path(r->table);

	if (strcmp(own->path, path) != 0)
	{
		r->target->ref = ced_link_table_ref(r->table->relid, path);
		r->target->ref->archived = true;
		ced_refusal_raise(ced_survey(r->target, false, &r->survey), "recover", r->target);
		if (r->survey.set.version.token == 0)
			r->target->ref = own;
	}
	ced_refusal_raise(ced_survey(r->target, true, &r->survey), "recover", r->target);
	ced_foreach_segment(held, &r->survey.set.segments)
	{
		held->file_xid = CED_COLD;
		if (held->ndeleted != CED_LOOSE)
			*ced_segments_append(&r->live) = *held;
	}
	ced_segments_sort(&r->live);
}

static CedRecovery *
begin_recovery(Oid relid)
{
	CedRecovery *r = palloc0(sizeof(CedRecovery));

	/* Before the lock that stops writers, since a shipment may take a while. */
	ced_ship_lock(relid);
	r->table = ced_table_open(relid, ShareRowExclusiveLock);
	if (r->table->options.sync != CED_SYNC_ARCHIVE)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("table \"%s\" is not archived", RelationGetRelationName(r->table->rel)),
				errhint("Give it the options sync 'archive' and the archive's path."));
	ced_writer_check_idle(r->table->rel, "ced.recover()");
	ced_lock_out_writers(relid);
	CheckTableForSerializableConflictIn(r->table->rel);
	r->target = ced_replica_require(r->table);
	r->shipment = ced_shipment_list(r->table, SnapshotSelf);
	r->before = ced_manifest_list(relid, SnapshotSelf);
	r->is_rollup = ced_rollup_find(relid, NULL) != NULL;
	r->expired = ced_conform_expiry(r->table, r->table->options.retention);
	find_archive(r);
	return r;
}

CedRecovery *
ced_recovery_prepare(Oid relid, CedRecoveryCause cause)
{
	CedRecovery *r = begin_recovery(relid);
	bool is_missing = r->survey.set.version.token == 0;

	r->is_recreated = cause == CED_RECOVER_RECREATED;
	if (is_missing && cause == CED_RECOVER_NAMED)
		ced_refuse_recovery(r->target, ERRCODE_UNDEFINED_OBJECT, "the cloud has no archive there",
							"View ced.archives on the cloud lists the paths.");
	r->is_needless = ced_ship_may_advance(relid, &r->shipment, &r->survey.set.version);
	if (!r->is_needless)
	{
		ced_refusal_raise(ced_ownership_check(GetUserId(), r->target, &r->survey), "recover",
						  r->target);
		if (has_every_commit(r))
			check_successor(r);
		else
			join_archive(r);
		ced_excerpts_renew(r->table, true);
		ced_change_count_advance(relid);
		ced_table_changed(r->table);
	}
	ced_table_close(r->table);
	r->table = NULL;
	return is_missing ? NULL : r;
}

const char *
ced_recovery_path(const CedRecovery *r)
{
	return r->survey.set.path;
}

int64
ced_recovery_finish(CedRecovery *r)
{
	Oid relid = r->target->ref->relation;
	CedSegmentSet shipment = r->survey.set;
	const CedSegmentList *after;

	if (r->is_needless)
	{
		ereport(NOTICE,
				errmsg("table \"%s\" already writes archive \"%s\", so there is nothing to recover",
					   r->target->name, shipment.path));
		return 0;
	}
	ForceSyncCommit();
	after = ced_manifest_list(relid, SnapshotSelf);
	shipment.as_of = 0;
	ced_refusal_raise(ced_take_over(r->target, &shipment.version), "recover", r->target);
	ced_survey_loosen(&shipment, after);
	ced_shipment_write(relid, &shipment);
	ced_removal_clear(relid);
	ereport(NOTICE, errmsg("table \"%s\" had " INT64_FORMAT " rows and its archive " INT64_FORMAT
						   ", and now it has " INT64_FORMAT,
						   r->target->name, count_rows(r->before, NULL), count_rows(&r->live, NULL),
						   count_rows(after, NULL)));
	return count_rows(after, NULL) - count_rows(r->before, NULL);
}

PG_FUNCTION_INFO_V1(ced_recover);

Datum
ced_recover(PG_FUNCTION_ARGS)
{
	List *recoveries = NIL;
	int64 gained = 0;
	ListCell *cell;

	PreventCommandIfReadOnly("ced.recover()");
	foreach(cell, ced_owned_tables(PG_GETARG_OID(0), AccessShareLock))
		recoveries = lappend(recoveries, ced_recovery_prepare(lfirst_oid(cell), CED_RECOVER_NAMED));
	foreach(cell, recoveries)
		gained += ced_recovery_finish(lfirst(cell));
	PG_RETURN_INT64(gained);
}
