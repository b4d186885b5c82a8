/*
 * history.c
 *		Ends history by age, for room or on command, and shows the past.  See README.md.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/fmgrprotos.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "fleet/dropped.h"
#include "fleet/history.h"
#include "fleet/past.h"
#include "link/message.h"
#include "server/background.h"
#include "times/ages.h"

/* Clocks that are this close are both taken to be right. */
#define AGREEMENT USECS_PER_HOUR

/* One that is this far ahead of two others is taken to be wrong. */
#define WILD (30 * USECS_PER_DAY)

/* An idle archive is looked at after this share of its history, within these bounds. */
#define VISIT_SHARE 10
#define MIN_VISIT_MS 1000
#define MAX_VISIT_MS (3600 * 1000)

/* In one transaction, for which their gateways wait */
#define VISITS_AT_ONCE 8

static bool
is_longer(const Interval *a, const Interval *b)
{
	return DatumGetBool(DirectFunctionCall2(interval_gt, PointerGetDatum(a), PointerGetDatum(b)));
}

const Interval *
ced_history_length(const CedArchive *archive, List *grants)
{
	static const Interval standard = {.day = CED_DEFAULT_HISTORY_DAYS};
	const Interval *longest = NULL;

	foreach_ptr(const CedGrant, grant, grants)
	{
		if (!ced_path_matches(grant->paths, archive->path))
			continue;
		if (grant->history == NULL)
			return NULL;
		if (longest == NULL || is_longer(grant->history, longest))
			longest = grant->history;
	}

	/* A superuser needs no grant.  Taking one away must not end a history that it promised. */
	return longest == NULL && superuser_arg(archive->role) ? &standard : longest;
}

/*
 * Users will look for a mistake by the clock of either machine, and a mark that is a little late
 * only finds more.  But marks never fall, so one wild reading would spoil all later ones.  None
 * is earlier than the steady clock, by which they age.
 */
TimestampTz
ced_history_next_mark(const CedArchive *archive, TimestampTz edge_time)
{
	TimestampTz steady = ced_steady_now();
	TimestampTz mark = GetCurrentTimestamp();

	if (edge_time > mark && edge_time <= mark + AGREEMENT)
		mark = edge_time;
	if (mark - WILD > Max(steady, edge_time))
		mark = edge_time;
	return ced_mark_of(Max(Max(mark, steady), archive->last_mark + 2));
}

void
ced_history_note_mark(CedArchive *archive, TimestampTz mark)
{
	archive->first_mark = archive->first_mark != 0 ? archive->first_mark : mark;
	archive->last_mark = mark;
}

static void
forget_segment(CedArchive *archive, CedArchived *segment, TimestampTz until, bool spares_cold)
{
	const Ced__Past *past = segment->past;
	CedLives lives = ced_lives_read(past, segment->info.nrows);
	TimestampTz forgotten = ced_lives_forget(&lives, until);
	CedArchived rest = *segment;

	archive->lost_mark = Max(archive->lost_mark, forgotten);
	rest.past = ced_lives_write(&lives);
	if (past->latest > until && ced_is_kept(segment))
	{
		rest.past = rest.past != NULL ? rest.past : ced_message_new(&ced__past__descriptor);
		rest.past->latest = past->latest;
		rest.past->description = past->description;
		rest.past->was_cold = past->was_cold;
	}
	else if (spares_cold && past->was_cold && past->latest + CED_RETIRED_FOR > ced_steady_now())
		rest.expires = past->latest + CED_RETIRED_FOR;
	else if (ced_is_kept(segment))
	{
		ced_archived_remove(archive, segment);
		return;
	}
	rest.info = ced_archived_take_out(archive, segment);
	ced_archived_add(archive, &rest, rest.info.bytes);
}

/* Of the segments whose latest mark is at most "latest" */
static void
forget(CedArchive *archive, TimestampTz latest, TimestampTz until, bool spares_cold)
{
	List *segments = ced_archived_marked(archive, 0, latest, INT_MAX, SnapshotSelf);
	MemoryContext caller = MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "ced history", ALLOCSET_DEFAULT_SIZES));
	ListCell *cell;

	foreach(cell, segments)
	{
		forget_segment(archive, lfirst(cell), until, spares_cold);
		MemoryContextReset(CurrentMemoryContext);
	}
	MemoryContextDelete(MemoryContextSwitchTo(caller));
	CommandCounterIncrement();
}

/* The latest mark of the segment that will be forgotten first, or DT_NOEND. */
static TimestampTz
next_to_go(const CedArchive *archive)
{
	List *first = ced_archived_marked(archive, 0, DT_NOEND, 1, SnapshotSelf);

	return first != NIL ? ((CedArchived *) linitial(first))->past->latest : DT_NOEND;
}

static TimestampTz
cutoff(const Interval *length)
{
	return length != NULL ? Max(ced_instant_ago(length), 0) : 0;
}

TimestampTz
ced_history_expire(CedArchive *archive)
{
	TimestampTz until;

	if (next_to_go(archive) == DT_NOEND)
		return archive->lost_mark;
	until = cutoff(ced_history_length(archive, ced_grants_of(CED_EVERY_OWNER)));
	until = Max(until, archive->lost_mark);
	forget(archive, until, until, true);
	return until;
}

/* As it is now, or NULL if it is busy or gone. */
static CedArchive *
try_archive(const CedArchive *archive)
{
	return ced_archive_try_lock(archive->path) ? ced_archive_find(archive->path, SnapshotSelf)
											   : NULL;
}

static void
visit_later(const Interval *length)
{
	double seconds =
		(length->month * 30.0 + length->day) * SECS_PER_DAY + (double) length->time / USECS_PER_SEC;

	ced_background_request(
		CED_TASK_MAINTAIN,
		(int) Max(Min(seconds * 1000 / VISIT_SHARE, MAX_VISIT_MS), MIN_VISIT_MS));
}

void
ced_history_expire_all(void *unused)
{
	List *grants;
	int visited = 0;

	/* The database may lack the extension, or have yet to update it. */
	if (!ced_catalog_has("archived_by_mark"))
		return;
	grants = ced_grants_of(CED_EVERY_OWNER);
	foreach_ptr(CedArchive, archive, ced_archives_matching(NULL, GetActiveSnapshot()))
	{
		const Interval *length = archive->kept > 0 ? ced_history_length(archive, grants) : NULL;

		if (length == NULL)
			continue;
		ced_ages_tick();
		visit_later(length);
		if (next_to_go(archive) > cutoff(length) || (archive = try_archive(archive)) == NULL)
			continue;
		ced_history_expire(archive);
		ced_archive_write(archive);
		if (++visited == VISITS_AT_ONCE)
		{
			ced_background_request(CED_TASK_MAINTAIN, 0);
			return;
		}
	}
}

static bool
needs_fill(const CedSegmentInfo *segment, const Ced__Description *view)
{
	for (size_t i = 0; view->time_attnum != 0 && i < view->n_columns; i++)
		if (view->columns[i]->fill != NULL &&
			ced_segment_find_column(segment, (AttrNumber) view->columns[i]->attnum) < 0)
			return true;
	return false;
}

void
ced_history_keep_fills(CedArchive *archive, const Ced__Description *description)
{
	foreach_ptr(CedArchived, segment,
				ced_archived_marked(archive, 0, DT_NOEND, INT_MAX, SnapshotSelf))
	{
		const Ced__Description *view =
			ced_past_translate(&segment->info, segment->past->description, description);

		if (!ced_is_kept(segment) || !needs_fill(&segment->info, view))
			continue;
		segment->info = ced_archived_take_out(archive, segment);
		segment->past->description = ced_past_description(view);
		ced_archived_add(archive, segment, segment->info.bytes);
	}
}

void
ced_history_purge(CedArchive *archive, TimestampTz until)
{
	if (until > 0)
		forget(archive, DT_NOEND, until, false);
	archive->lost_mark =
		Max(archive->lost_mark, ced_dropped_latest(ced_archive_description(archive), until));
}

static void
evict(CedArchive *archive, List *others, int64 bytes, TimestampTz spared_after)
{
	while (bytes > 0)
	{
		TimestampTz oldest = next_to_go(archive) <= spared_after ? next_to_go(archive) : DT_NOEND;
		CedArchive *victim = archive;
		ListCell *cell;

		foreach(cell, others)
			if (((CedArchive *) lfirst(cell))->kept > 0 && next_to_go(lfirst(cell)) < oldest)
				oldest = next_to_go(victim = lfirst(cell));
		if (oldest == DT_NOEND)
			return;
		if (victim != archive)
		{
			CedArchive *locked = try_archive(victim);

			if (locked == NULL || locked->id != victim->id)
			{
				others = list_delete_ptr(others, victim);
				continue;
			}
			victim = locked;
		}
		bytes -= victim->charged;
		forget(victim, oldest, oldest, false);
		bytes += victim->charged;
		ced_archive_write(victim);
		ereport(LOG, errmsg("ced_fdw ended the history of archive \"%s\" up to %s, for its quota",
							victim->path, timestamptz_to_str(oldest)));
	}
}

void
ced_history_fit_quota(CedArchive *archive, const CedGrant *grant, bool has_removed)
{
	int64 charged = archive->charged;
	List *others = NIL;

	if (grant == NULL || grant->quota == PG_INT64_MAX)
		return;
	foreach_ptr(CedArchive, other, ced_archives_matching(grant->paths, GetActiveSnapshot()))
	{
		if (other->role != grant->role || other->id == archive->id)
			continue;
		charged += other->charged;
		others = lappend(others, other);
	}
	evict(archive, others, charged - grant->quota, has_removed ? archive->last_mark - 1 : DT_NOEND);
}

void
ced_history_check_reach(const CedArchive *archive, TimestampTz time)
{
	if (archive->lost_mark > 0 && time < archive->lost_mark)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the history of archive \"%s\" reaches back only to %s", archive->path,
					   timestamptz_to_str(archive->lost_mark)),
				errhint("Give option \"as_of\" a later time, or leave that path out."));
}

bool
ced_history_rewind(CedArchived *segment, TimestampTz time)
{
	CedSegmentInfo *info = &segment->info;
	uint64 *absent;
	CedLives lives;

	time = Max(time, 0);
	if (segment->past == NULL || segment->past->latest <= time)
		return segment->expires == 0;
	lives = ced_lives_read(segment->past, info->nrows);
	absent = palloc0(CED_BITMAP_BYTES(info->nrows));
	info->ndeleted = 0;
	for (uint32 row = 0; row < info->nrows; row++)
	{
		bool is_live =
			segment->expires == 0 && (info->deleted == NULL || !ced_bit_test(info->deleted, row));

		if (lives.born[row] <= time && (is_live || ced_mark_of(lives.died[row]) > time))
			continue;
		ced_bit_set(absent, row);
		info->ndeleted++;
	}
	info->deleted = info->ndeleted > 0 ? absent : NULL;
	pfree(lives.born);
	pfree(lives.died);
	return info->ndeleted < info->nrows;
}
