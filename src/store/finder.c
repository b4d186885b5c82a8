/*
 * finder.c
 *		Lists the segments around the times that are asked for, and keeps their indexes.
 *
 * A row that is newer than all stored ones meets no segment, and costs a comparison.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"

#include "store/claims.h"
#include "store/fill.h"
#include "store/finder.h"

/* Growing by such a factor, a listing is made only a few times, however many searches follow. */
#define LISTING_GROWTH 16

/* The indexes' memory is added up once in so many searches. */
#define SEARCHES_TO_WEIGH 256

typedef struct Listed
{
	int64 earliest;	 /* of this segment and all that follow it */
	uint64 *claimed; /* rows */
	CedKeyIndex *index;
} Listed;

struct CedFinder
{
	CedTable *table;
	Snapshot given;
	ResourceOwner owner;

	CedView view; /* has no list if that must be read */
	int64 low;	  /* the listing has all that overlap these times */
	int64 high;
	Listed *listed;
	bool has_searched; /* for a key */

	/* Segments never change, so their indexes outlive a listing. */
	MemoryContext index_context;
	CedDictionaryBuilder ids;
	List *indexes;
	uint32 searches;
};

CedFinder *
ced_finder_create(CedTable *table, Snapshot snapshot)
{
	CedFinder *finder = palloc(sizeof(CedFinder));

	*finder = (CedFinder){.table = table,
						  .given = snapshot,
						  .owner = CurrentResourceOwner,
						  .view.context = AllocSetContextCreate(
							  CurrentMemoryContext, "ced key listing", ALLOCSET_SMALL_SIZES),
						  .index_context = AllocSetContextCreate(
							  CurrentMemoryContext, "ced key indexes", ALLOCSET_DEFAULT_SIZES),
						  .low = PG_INT64_MAX,
						  .high = PG_INT64_MIN};
	finder->ids.context = finder->index_context;
	return finder;
}

void
ced_finder_forget(CedFinder *finder)
{
	if (finder->view.list != NULL && finder->given == NULL)
		UnregisterSnapshotFromOwner(finder->view.list->snapshot, finder->owner);
	finder->view.list = NULL;
	MemoryContextReset(finder->view.context);
}

static CedKeyIndex *
index_of(CedFinder *finder, const CedSegmentInfo *segment)
{
	int number = ced_dictionary_find(&finder->ids, &segment->id, sizeof(pg_uuid_t));
	MemoryContext caller;

	if (number >= 0 && number < list_length(finder->indexes))
		return list_nth(finder->indexes, number);
	caller = MemoryContextSwitchTo(MemoryContextGetParent(finder->index_context));
	if (ced_segment_find_column(segment,
								finder->table->columns[finder->table->ncolumns - 1].attnum) < 0)
		ced_fill_load(finder->table);
	MemoryContextSwitchTo(finder->index_context);
	finder->indexes = lappend(
		finder->indexes, ced_key_index_open(finder->table, segment, finder->view.list->snapshot));
	ced_dictionary_add(&finder->ids, &segment->id, sizeof(pg_uuid_t));
	MemoryContextSwitchTo(caller);
	return llast(finder->indexes);
}

static void
list_segments(CedFinder *finder)
{
	MemoryContext caller = MemoryContextSwitchTo(finder->view.context);
	Oid relid = finder->table->relid;
	Snapshot snapshot = finder->given;
	int64 earliest = PG_INT64_MAX;
	ListCell *cell;

	finder->view.number++;
	finder->view.claims = NIL;
	if (snapshot == NULL)
	{
		finder->view.claims =
			ced_claims_read(relid, finder->low, finder->high,
							finder->table->options.duplicates != CED_DUPLICATES_KEEP);
		snapshot = RegisterSnapshotOnOwner(GetLatestSnapshot(), finder->owner);
		snapshot->curcid = InvalidCommandId - 1;
	}
	finder->view.list = ced_manifest_list_range(relid, snapshot, finder->low, finder->high);
	finder->listed = palloc(finder->view.list->count * sizeof(Listed));
	for (int i = finder->view.list->count - 1; i >= 0; i--)
	{
		earliest = Min(earliest, finder->view.list->items[i].min_time);
		finder->listed[i] = (Listed){
			earliest, ced_claimed_rows(finder->view.claims, &finder->view.list->items[i]), NULL};
	}
	MemoryContextSwitchTo(caller);

	/* No snapshot keeps the file of a transaction that fails, so open it at once. */
	foreach(cell, finder->view.claims)
	{
		const CedClaim *claim = lfirst(cell);

		if (claim->strength == CED_ADDED && claim->segment.file_xid != 0)
			index_of(finder, &claim->segment);
	}
}

static void
keep_to_memory(CedFinder *finder)
{
	if (finder->indexes == NIL || ++finder->searches % SEARCHES_TO_WEIGH != 0 ||
		MemoryContextMemAllocated(finder->index_context, true) < 2 * CED_BATCH_BYTES)
		return;
	ced_finder_forget(finder);
	MemoryContextReset(finder->index_context);
	finder->ids = (CedDictionaryBuilder){.context = finder->index_context};
	finder->indexes = NIL;
}

static void
reach(CedFinder *finder, int64 time)
{
	if (time < finder->low || time > finder->high)
	{
		int128 from = Min(time, finder->low);
		int128 to = Max(time, finder->high);
		int128 margin = (to - from) * LISTING_GROWTH;

		ced_finder_forget(finder);
		finder->low = time == from ? (int64) Max(from - margin, PG_INT64_MIN) : (int64) from;
		finder->high = time == to ? (int64) Min(to + margin, PG_INT64_MAX) : (int64) to;
	}
	if (finder->view.list == NULL)
		list_segments(finder);
}

const CedView *
ced_finder_view(CedFinder *finder, const CedSegmentInfo *segment)
{
	bool overlaps = segment->min_time <= finder->high && segment->max_time >= finder->low &&
					finder->low <= finder->high;

	reach(finder, overlaps ? finder->low : segment->max_time);
	return &finder->view;
}

static int
first_reaching(const CedSegmentList *list, int64 time)
{
	int low = 0;

	for (int high = list->count; low < high;)
	{
		int middle = low + (high - low) / 2;

		if (list->items[middle].max_time < time)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

CedFound
ced_finder_find(CedFinder *finder, const CedKey *key)
{
	ListCell *cell;

	keep_to_memory(finder);

	/* An UPDATE has locked its row by the end of its segment, which may be far from the key. */
	if (!finder->has_searched && (key->time < finder->low || key->time > finder->high))
	{
		finder->low = PG_INT64_MAX;
		finder->high = PG_INT64_MIN;
	}
	finder->has_searched = true;
	reach(finder, key->time);
	for (int i = first_reaching(finder->view.list, key->time);
		 i < finder->view.list->count && finder->listed[i].earliest <= key->time; i++)
	{
		const CedSegmentInfo *segment = &finder->view.list->items[i];
		Listed *listed = &finder->listed[i];
		TransactionId claimant = InvalidTransactionId;
		uint32 row;

		if (segment->min_time > key->time)
			continue;
		if (listed->index == NULL)
			listed->index = index_of(finder, segment);
		row = ced_key_index_find(listed->index, key, segment->deleted);
		if (row == CED_NO_ROW)
			continue;
		if (listed->claimed != NULL && ced_bit_test(listed->claimed, row))
			claimant = ced_claimant(finder->view.claims, segment, row, CED_REWRITTEN);
		return (CedFound){claimant, segment, listed->index, row};
	}
	foreach(cell, finder->view.claims)
	{
		const CedClaim *claim = lfirst(cell);

		if (claim->strength == CED_ADDED && claim->segment.min_time <= key->time &&
			key->time <= claim->segment.max_time &&
			ced_key_index_find(index_of(finder, &claim->segment), key, NULL) != CED_NO_ROW)
			return (CedFound){.claimant = claim->xid};
	}
	return (CedFound){0};
}
