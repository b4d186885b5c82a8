/*
 * backlog.c
 *		Groups the differences between a table and its archive, and takes groups by age.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "compat.h"
#include "replica/backlog.h"
#include "store/outbox.h"

/* A commit takes no further group once it has about this size. */
#define COMMIT_BYTES ((size_t) 1024 * 1024)
#define ENTRY_BYTES 64

/* How one segment differs */
typedef struct Change
{
	const CedSegmentInfo *own;	/* NULL if it is to go */
	const CedSegmentInfo *held; /* NULL if the cloud has none of it */
	bool is_grouped;
	bool is_taken;
} Change;

typedef struct Backlog
{
	const CedSegmentSet *own;
	const CedSegmentSet *held;
	Change *changes; /* the oldest first */
	int count;
	int64 first_missing; /* the end of the oldest large segment that has yet to be deposited */
} Backlog;

static const CedSegmentInfo *
segment_of(const Change *change)
{
	return change->own != NULL ? change->own : change->held;
}

static int
by_age(const void *a, const void *b)
{
	int64 left = segment_of(a)->max_time;
	int64 right = segment_of(b)->max_time;

	return (left > right) - (left < right);
}

static Backlog
list_changes(const CedSegmentSet *own, const CedSegmentSet *held)
{
	Backlog b = {own, held, palloc((own->segments.count + held->segments.count) * sizeof(Change)),
				 0, PG_INT64_MAX};

	ced_foreach_segment(segment, &own->segments)
	{
		const CedSegmentInfo *same = ced_set_find(held, &segment->id);

		if (same == NULL || same->ndeleted != segment->ndeleted)
			b.changes[b.count++] = (Change){.own = segment, .held = same};
		if (same == NULL && segment->size > CED_SMALL_BYTES)
			b.first_missing = Min(b.first_missing, segment->max_time);
	}
	ced_foreach_segment(segment, &held->segments)
		if (ced_set_find(own, &segment->id) == NULL)
			b.changes[b.count++] = (Change){.held = segment};
	qsort(b.changes, b.count, sizeof(Change), by_age);
	return b;
}

static bool
is_ready(const Backlog *b, const Change *change)
{
	return change->held != NULL ||
		   (change->own->size <= CED_SMALL_BYTES && change->own->max_time <= b->first_missing);
}

static size_t
bytes_in_commit(const Change *change)
{
	const CedSegmentInfo *own = change->own;

	if (own == NULL)
		return ENTRY_BYTES;
	return ENTRY_BYTES + (change->held == NULL ? own->size : 0) +
		   Min(CED_BITMAP_BYTES(own->nrows), own->ndeleted * sizeof(uint32));
}

/* A mere deposit is recorded with no range of times. */
static bool
takes_rows(const Change *change)
{
	return change->held != NULL && change->held->min_time <= change->held->max_time;
}

static bool
brings_rows(const Change *change)
{
	return change->own != NULL && (change->held == NULL || change->held->ndeleted == CED_LOOSE);
}

/* Whether the second may bring back rows that the first takes away. */
static bool
may_replace(const Change *taking, const Change *bringing)
{
	return takes_rows(taking) && brings_rows(bringing) &&
		   taking->held->min_time <= bringing->own->max_time &&
		   bringing->own->min_time <= taking->held->max_time;
}

static Change *
find_removal(const Backlog *b, const Ced__MergeSource *source)
{
	for (Change *change = b->changes; change < b->changes + b->count; change++)
		if (change->own == NULL && memcmp(&change->held->id, source->id.data, UUID_LEN) == 0)
			return change;
	return NULL;
}

/* A merge whose result has exactly the archive's rows of its sources depends on nothing else. */
static void
take_if_plain_merge(const Backlog *b, Oid relid, Change *result)
{
	const Ced__Merge *merge;
	List *group = list_make1(result);

	if (!brings_rows(result) || takes_rows(result) || result->held == NULL ||
		result->own->ndeleted > 0 ||
		(merge = ced_outbox_get_merge(relid, &result->own->id)) == NULL)
		return;
	for (size_t i = 0; i < merge->n_sources; i++)
	{
		Change *source = find_removal(b, merge->sources[i]);

		if (source == NULL || source->held->ndeleted != merge->sources[i]->omitted_rows)
			return;
		group = lappend(group, source);
	}
	foreach_ptr(Change, member, group)
		member->is_grouped = member->is_taken = true;
}

/* Takes a change with all that it depends on, if those are ready.  Returns their bytes. */
static size_t
take_group(const Backlog *b, Change *first)
{
	List *group = list_make1(first);
	bool are_ready = true;
	size_t bytes = 0;

	first->is_grouped = true;
	foreach_ptr(Change, member, group)
	{
		CHECK_FOR_INTERRUPTS();
		are_ready &= is_ready(b, member);
		bytes += bytes_in_commit(member);
		for (Change *other = b->changes; other < b->changes + b->count; other++)
			if (!other->is_grouped && (may_replace(member, other) || may_replace(other, member)))
			{
				other->is_grouped = true;
				group = lappend(group, other);
			}
	}
	foreach_ptr(Change, member, group)
		member->is_taken = are_ready;
	return are_ready ? bytes : 0;
}

/* Returns false if no part will do. */
static bool
take_oldest(const Backlog *b, Oid relid)
{
	Change *end = b->changes + b->count;
	bool is_redefined = b->own->description_crc != b->held->description_crc;
	size_t bytes = 0;

	for (Change *change = b->changes; change < end; change++)
		take_if_plain_merge(b, relid, change);
	for (Change *change = b->changes; change < end; change++)
	{
		/* Rows that the table has lost may not fit its new columns or constraints. */
		bool is_needed = is_redefined && takes_rows(change);

		if (!change->is_grouped && (bytes < COMMIT_BYTES || is_needed))
			bytes += take_group(b, change);
		if (is_needed && !change->is_taken)
			return false;
	}
	return true;
}

static bool
is_rollup(const Ced__Description *description)
{
	size_t count = description->n_declarations;

	return count > 0 && description->declarations[count - 1]->state.len > 0;
}

/* Until the next whole commit, the archive keeps the time of the last. */
static CedSegmentSet
apply_taken(const Backlog *b)
{
	CedSegmentSet next = *b->own;

	next.as_of = b->held->as_of;
	next.segments = (CedSegmentList){.snapshot = b->own->segments.snapshot};
	ced_foreach_segment(segment, &b->own->segments)
	{
		const CedSegmentInfo *same = ced_set_find(b->held, &segment->id);

		if (same != NULL && same->ndeleted == segment->ndeleted)
			*ced_segments_append(&next.segments) = *segment;
	}
	for (const Change *change = b->changes; change < b->changes + b->count; change++)
	{
		const CedSegmentInfo *segment = change->is_taken ? change->own : change->held;

		if (segment != NULL)
			*ced_segments_append(&next.segments) = *segment;
	}
	ced_set_sort(&next);
	return next;
}

bool
ced_backlog_next(Oid relid, const CedSegmentSet *own, const CedSegmentSet *held,
				 CedSegmentSet *next)
{
	Backlog b = list_changes(own, held);
	Change *end = b.changes + b.count;
	bool are_ready = true;
	bool is_whole = true;
	size_t bytes = 0;

	for (Change *change = b.changes; change < end; change++)
	{
		are_ready &= is_ready(&b, change);
		bytes += bytes_in_commit(change);
	}
	*next = *own;
	if (are_ready && bytes <= COMMIT_BYTES)
		return true;

	/* A rollup's state speaks of all its rows. */
	if (is_rollup(own->description) || !take_oldest(&b, relid))
	{
		*next = are_ready ? *own : *held;
		return are_ready;
	}
	for (Change *change = b.changes; change < end; change++)
		is_whole &= change->is_taken;
	if (!is_whole)
		*next = apply_taken(&b);
	return is_whole;
}

CedSegmentSet
ced_backlog_without_orphans(const CedSegmentSet *own, const CedSegmentSet *held)
{
	Backlog b = list_changes(own, held);
	CedSegmentSet next;

	for (Change *change = b.changes; change < b.changes + b.count; change++)
		change->is_taken = change->own == NULL && !takes_rows(change);
	next = apply_taken(&b);
	if (held->version.token != 0)
		next.description_crc = held->description_crc;
	return next;
}
