/*
 * key_lookup.c
 *		Lists the segments around the times that are asked for, and keeps their indexes.
 *
 * A row that is newer than all stored ones meets no segment, and costs a comparison.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"

#include "link/spool.h"
#include "lock/lock.h"
#include "store/fill.h"
#include "write/key_lookup.h"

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

struct CedKeyLookup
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
	CedSpool *spool; /* of cold ones, in case their indexes outgrow the memory */
};

CedKeyLookup *
ced_key_lookup_create(CedTable *table, Snapshot snapshot)
{
	CedKeyLookup *lookup = palloc(sizeof(CedKeyLookup));

	*lookup = (CedKeyLookup){.table = table,
							 .given = snapshot,
							 .owner = CurrentResourceOwner,
							 .view.context = AllocSetContextCreate(
								 CurrentMemoryContext, "ced key listing", ALLOCSET_SMALL_SIZES),
							 .index_context = AllocSetContextCreate(
								 CurrentMemoryContext, "ced key indexes", ALLOCSET_DEFAULT_SIZES),
							 .low = PG_INT64_MAX,
							 .high = PG_INT64_MIN};
	lookup->ids.context = lookup->index_context;
	return lookup;
}

void
ced_key_lookup_forget(CedKeyLookup *lookup)
{
	if (lookup->view.list != NULL && lookup->given == NULL)
		UnregisterSnapshotFromOwner(lookup->view.list->snapshot, lookup->owner);
	lookup->view.list = NULL;
	MemoryContextReset(lookup->view.context);
}

static CedKeyIndex *
index_of(CedKeyLookup *lookup, const CedSegmentInfo *segment)
{
	int number = ced_dictionary_find(&lookup->ids, &segment->id, sizeof(pg_uuid_t));
	MemoryContext caller;

	if (number >= 0 && number < list_length(lookup->indexes))
		return list_nth(lookup->indexes, number);
	caller = MemoryContextSwitchTo(MemoryContextGetParent(lookup->index_context));
	if (ced_segment_find_column(segment,
								lookup->table->columns[lookup->table->ncolumns - 1].attnum) < 0)
		ced_fill_load(lookup->table);
	if (ced_is_cold(segment) && lookup->spool == NULL)
		lookup->spool = ced_spool_create(CurrentMemoryContext);
	MemoryContextSwitchTo(lookup->index_context);
	lookup->table->spool = lookup->spool;
	lookup->indexes = lappend(
		lookup->indexes, ced_key_index_open(lookup->table, segment, lookup->view.list->snapshot));
	lookup->table->spool = NULL;
	ced_dictionary_add(&lookup->ids, &segment->id, sizeof(pg_uuid_t));
	MemoryContextSwitchTo(caller);
	return llast(lookup->indexes);
}

static void
list_segments(CedKeyLookup *lookup)
{
	MemoryContext caller = MemoryContextSwitchTo(lookup->view.context);
	Oid relid = lookup->table->relid;
	Snapshot snapshot = lookup->given;
	int64 earliest = PG_INT64_MAX;

	lookup->view.number++;
	lookup->view.claims = NIL;
	if (snapshot == NULL)
	{
		lookup->view.claims =
			ced_claims_read(relid, lookup->low, lookup->high,
							lookup->table->options.duplicates != CED_DUPLICATES_KEEP);
		snapshot = RegisterSnapshotOnOwner(GetLatestSnapshot(), lookup->owner);
		snapshot->curcid = InvalidCommandId - 1;
	}
	lookup->view.list = ced_manifest_list_range(relid, snapshot, lookup->low, lookup->high);
	lookup->listed = palloc(lookup->view.list->count * sizeof(Listed));
	for (int i = lookup->view.list->count - 1; i >= 0; i--)
	{
		earliest = Min(earliest, lookup->view.list->items[i].min_time);
		lookup->listed[i] = (Listed){
			earliest, ced_claimed_rows(lookup->view.claims, &lookup->view.list->items[i]), NULL};
	}
	MemoryContextSwitchTo(caller);

	/* No snapshot keeps the file of a transaction that fails, so open it at once. */
	foreach_ptr(const CedClaim, claim, lookup->view.claims)
		if (claim->strength == CED_ADDED && claim->segment.file_xid != 0)
			index_of(lookup, &claim->segment);
}

static void
keep_to_memory(CedKeyLookup *lookup)
{
	if (lookup->indexes == NIL || ++lookup->searches % SEARCHES_TO_WEIGH != 0 ||
		MemoryContextMemAllocated(lookup->index_context, true) < 2 * CED_BATCH_BYTES)
		return;
	ced_key_lookup_forget(lookup);
	MemoryContextReset(lookup->index_context);
	lookup->ids = (CedDictionaryBuilder){.context = lookup->index_context};
	lookup->indexes = NIL;
}

static void
reach(CedKeyLookup *lookup, int64 time)
{
	if (time < lookup->low || time > lookup->high)
	{
		int128 from = Min(time, lookup->low);
		int128 to = Max(time, lookup->high);
		int128 margin = (to - from) * LISTING_GROWTH;

		ced_key_lookup_forget(lookup);
		lookup->low = time == from ? (int64) Max(from - margin, PG_INT64_MIN) : (int64) from;
		lookup->high = time == to ? (int64) Min(to + margin, PG_INT64_MAX) : (int64) to;
	}
	if (lookup->view.list == NULL)
		list_segments(lookup);
}

const CedView *
ced_key_lookup_view(CedKeyLookup *lookup, const CedSegmentInfo *segment)
{
	bool overlaps = segment->min_time <= lookup->high && segment->max_time >= lookup->low &&
					lookup->low <= lookup->high;

	reach(lookup, overlaps ? lookup->low : segment->max_time);
	return &lookup->view;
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
ced_key_lookup_find(CedKeyLookup *lookup, const CedKey *key)
{
	keep_to_memory(lookup);

	/* An UPDATE has locked its row by the end of its segment, which may be far from the key. */
	if (!lookup->has_searched && (key->time < lookup->low || key->time > lookup->high))
	{
		lookup->low = PG_INT64_MAX;
		lookup->high = PG_INT64_MIN;
	}
	lookup->has_searched = true;
	reach(lookup, key->time);
	for (int i = first_reaching(lookup->view.list, key->time);
		 i < lookup->view.list->count && lookup->listed[i].earliest <= key->time; i++)
	{
		const CedSegmentInfo *segment = &lookup->view.list->items[i];
		Listed *listed = &lookup->listed[i];
		List *claims = lookup->view.claims;
		uint32 row;

		if (segment->min_time > key->time)
			continue;
		if (listed->index == NULL)
			listed->index = index_of(lookup, segment);
		row = ced_key_index_find(listed->index, key, segment->deleted);
		if (row == CED_NO_ROW)
			continue;
		if (listed->claimed == NULL || !ced_bit_test(listed->claimed, row))
			return (CedFound){.segment = segment, .index = listed->index, .row = row};
		return (CedFound){.claimant = ced_claimant(claims, segment, row, CED_REWRITTEN),
						  .locker = ced_claimant(claims, segment, row, CED_SHARED),
						  .segment = segment,
						  .index = listed->index,
						  .row = row};
	}
	foreach_ptr(const CedClaim, claim, lookup->view.claims)
		if (claim->strength == CED_ADDED && claim->segment.min_time <= key->time &&
			key->time <= claim->segment.max_time &&
			ced_key_index_find(index_of(lookup, &claim->segment), key, NULL) != CED_NO_ROW)
			return (CedFound){.claimant = claim->xid};
	return (CedFound){0};
}
