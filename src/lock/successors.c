/*
 * successors.c
 *		Reads and writes ced.successor, which has a row for each new segment.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "format/protobuf.h"
#include "lock/recent.h"
#include "lock/successors.h"
#include "proto/successor.pb-c.h"
#include "store/change_count.h"

enum
{
	SUCCESSOR_RELID,
	SUCCESSOR_XID,
	SUCCESSOR_LOW, /* the old segments end between these times */
	SUCCESSOR_HIGH,
	SUCCESSOR_MAX_TIME,
	SUCCESSOR_SEGMENT,
	SUCCESSOR_IS_UPDATE,
	SUCCESSOR_PREDECESSORS,
	SUCCESSOR_COLUMNS
};

/* The numbers of a run; see successor.proto. */
enum
{
	RUN_SEGMENT,
	RUN_OLD_ROW,
	RUN_NEW_ROW,
	RUN_LENGTH,
	RUN_NUMBERS
};

struct CedPredecessors
{
	CedDictionaryBuilder numbers; /* by segment id */
	StringInfoData ids;
	StringInfoData runs; /* as in the message */
	int32 last[RUN_NUMBERS];
	int64 low;
	int64 high;
};

CedPredecessors *
ced_predecessors_create(void)
{
	CedPredecessors *all = palloc0(sizeof(CedPredecessors));

	ced_dictionary_init(&all->numbers);
	initStringInfo(&all->ids);
	initStringInfo(&all->runs);
	all->low = PG_INT64_MAX;
	all->high = PG_INT64_MIN;
	return all;
}

static uint32
number_segment(CedPredecessors *all, const CedSegmentInfo *old)
{
	uint32 number = all->last[RUN_SEGMENT];

	if (all->ids.len > 0 &&
		memcmp(all->ids.data + (size_t) number * UUID_LEN, &old->id, UUID_LEN) == 0)
		return number;
	number = ced_dictionary_add(&all->numbers, &old->id, UUID_LEN);
	if ((int) number * UUID_LEN == all->ids.len)
		CED_APPEND(&all->ids, old->id);
	all->low = Min(all->low, old->max_time);
	all->high = Max(all->high, old->max_time);
	return number;
}

void
ced_predecessors_add(CedPredecessors *all, const CedSegmentInfo *old, uint32 old_row,
					 uint32 new_row)
{
	int32 run[RUN_NUMBERS] = {(int32) number_segment(all, old), (int32) old_row, (int32) new_row,
							  1};
	int32 *last = all->last;
	int32 differences[RUN_NUMBERS];

	if (all->runs.len > 0 && run[RUN_SEGMENT] == last[RUN_SEGMENT] &&
		run[RUN_OLD_ROW] == last[RUN_OLD_ROW] + last[RUN_LENGTH] &&
		run[RUN_NEW_ROW] == last[RUN_NEW_ROW] + last[RUN_LENGTH])
	{
		last[RUN_LENGTH]++;
		((int32 *) (all->runs.data + all->runs.len))[RUN_LENGTH - RUN_NUMBERS]++;
		return;
	}
	for (int i = 0; i < RUN_NUMBERS; i++)
	{
		differences[i] = run[i] - last[i];
		last[i] = run[i];
	}
	CED_APPEND(&all->runs, differences);
}

void
ced_predecessors_publish(CedPredecessors *all, Oid relid, const CedSegmentInfo *segment,
						 bool is_update)
{
	Ced__Predecessors message = CED__PREDECESSORS__INIT;
	Datum values[SUCCESSOR_COLUMNS] = {
		[SUCCESSOR_LOW] = Int64GetDatum(all->low),
		[SUCCESSOR_HIGH] = Int64GetDatum(all->high),
		[SUCCESSOR_MAX_TIME] = Int64GetDatum(segment->max_time),
		[SUCCESSOR_SEGMENT] = PointerGetDatum(&segment->id),
		[SUCCESSOR_IS_UPDATE] = BoolGetDatum(is_update),
	};
	StringInfoData bytes;

	if (all->runs.len == 0)
		return;
	message.segments = (ProtobufCBinaryData){all->ids.len, (uint8 *) all->ids.data};
	message.runs = (int32 *) all->runs.data;
	message.n_runs = all->runs.len / sizeof(int32);
	initStringInfo(&bytes);
	appendStringInfoSpaces(&bytes, VARHDRSZ);
	ced_message_append(&bytes, &message.base);
	SET_VARSIZE(bytes.data, bytes.len);
	values[SUCCESSOR_PREDECESSORS] = PointerGetDatum(bytes.data);
	ced_recent_insert("successor", relid, values);
	pfree(bytes.data);
}

typedef struct Run
{
	uint32 old_row;
	uint32 length;
	uint32 new_row;
	uint32 target; /* its place in "targets" */
} Run;

/* What is known of one old segment */
typedef struct Source
{
	Run *runs;
	int count;
	int capacity;
	bool is_sorted;
	uint32 listing; /* for which it was last looked up; 0 for none */
} Source;

struct CedSuccessors
{
	Oid relid;
	MemoryContext context;
	uint64 rollbacks;			  /* after another, our own rows may be void */
	CedDictionaryBuilder tids;	  /* of the table's rows that have been read */
	List *targets;				  /* a CedSuccessor for each, without "row" */
	CedDictionaryBuilder numbers; /* by the id of an old segment */
	List *sources;
};

static void
start_over(CedSuccessors *successors)
{
	MemoryContextReset(successors->context);
	*successors = (CedSuccessors){.relid = successors->relid,
								  .context = successors->context,
								  .rollbacks = ced_change_count(successors->relid).rollbacks,
								  .tids.context = successors->context,
								  .numbers.context = successors->context};
}

CedSuccessors *
ced_successors_create(Oid relid)
{
	CedSuccessors *successors = palloc(sizeof(CedSuccessors));

	successors->relid = relid;
	successors->context =
		AllocSetContextCreate(CurrentMemoryContext, "ced successors", ALLOCSET_DEFAULT_SIZES);
	start_over(successors);
	return successors;
}

static Source *
source_of(CedSuccessors *successors, const void *id)
{
	int number = (int) ced_dictionary_add(&successors->numbers, id, UUID_LEN);

	if (number == list_length(successors->sources))
		successors->sources = lappend(successors->sources, palloc0(sizeof(Source)));
	return list_nth(successors->sources, number);
}

static void
add_run(Source *source, Run run)
{
	if (source->count == source->capacity)
	{
		source->capacity = Max(2 * source->capacity, 1);
		source->runs = source->runs == NULL
						   ? palloc(sizeof(Run))
						   : repalloc(source->runs, source->capacity * sizeof(Run));
	}
	source->runs[source->count++] = run;
	source->is_sorted = false;
}

/* The result lives in the current context. */
static Ced__Predecessors *
unpack(const CedCatalogScan *scan)
{
	const bytea *bytes = DatumGetByteaPP(scan->values[SUCCESSOR_PREDECESSORS]);
	Ced__Predecessors *message = ced_message_unpack(&ced__predecessors__descriptor,
													VARDATA_ANY(bytes), VARSIZE_ANY_EXHDR(bytes));

	if (message == NULL || message->n_runs % RUN_NUMBERS != 0 ||
		message->segments.len % UUID_LEN != 0)
		ced_damaged("table \"ced.successor\"", "A list of rows cannot be parsed.");
	return message;
}

static void
read_row(CedSuccessors *successors, const CedCatalogScan *scan, bool is_own)
{
	const Ced__Predecessors *message = unpack(scan);
	CedSuccessor *target = palloc(sizeof(CedSuccessor));
	uint32 run[RUN_NUMBERS] = {0};

	*target = (CedSuccessor){.segment.id = *DatumGetUUIDP(scan->values[SUCCESSOR_SEGMENT]),
							 .segment.min_time = DatumGetInt64(scan->values[SUCCESSOR_MAX_TIME]),
							 .segment.max_time = DatumGetInt64(scan->values[SUCCESSOR_MAX_TIME]),
							 .is_update = DatumGetBool(scan->values[SUCCESSOR_IS_UPDATE]),
							 .is_own = is_own};
	for (size_t first = 0; first < message->n_runs; first += RUN_NUMBERS)
	{
		for (int i = 0; i < RUN_NUMBERS; i++)
			run[i] += (uint32) message->runs[first + i];
		if (run[RUN_SEGMENT] >= message->segments.len / UUID_LEN)
			ced_damaged("table \"ced.successor\"", "A row comes from an unknown segment.");
		add_run(
			source_of(successors, message->segments.data + (size_t) run[RUN_SEGMENT] * UUID_LEN),
			(Run){run[RUN_OLD_ROW], run[RUN_LENGTH], run[RUN_NEW_ROW],
				  list_length(successors->targets)});
	}
	successors->targets = lappend(successors->targets, target);
	pfree(message->runs);
}

/* Reads the rows that may be about a segment which ends at "time". */
static void
read_rows(CedSuccessors *successors, int64 time)
{
	CedRecentScan scan;

	ced_recent_begin(&scan, "successor", successors->relid, true);
	while (ced_recent_next(&scan))
	{
		CedAuthor author;

		if (time < DatumGetInt64(scan.rows.values[SUCCESSOR_LOW]) ||
			time > DatumGetInt64(scan.rows.values[SUCCESSOR_HIGH]))
			continue;
		author = ced_recent_author(&scan);
		if ((author == CED_BY_US || author == CED_BY_COMMITTED) &&
			(int) ced_dictionary_add(&successors->tids, &scan.rows.tuple->t_self,
									 sizeof(ItemPointerData)) == list_length(successors->targets))
			read_row(successors, &scan.rows, author == CED_BY_US);
	}
}

/* Runs do not overlap, so this both sorts them and finds the one that holds a row. */
static int
compare_runs(const void *a, const void *b)
{
	const Run *left = a;
	const Run *right = b;

	return (left->old_row >= right->old_row + right->length) -
		   (right->old_row >= left->old_row + left->length);
}

static const Run *
find_run(Source *source, uint32 row)
{
	if (source->count == 0)
		return NULL;
	if (!source->is_sorted)
		qsort(source->runs, source->count, sizeof(Run), compare_runs);
	source->is_sorted = true;
	return bsearch(&(Run){.old_row = row, .length = 1}, source->runs, source->count, sizeof(Run),
				   compare_runs);
}

bool
ced_successors_find(CedSuccessors *successors, const CedSegmentInfo *old, uint32 row,
					uint32 listing, CedSuccessor *found)
{
	MemoryContext caller = MemoryContextSwitchTo(successors->context);
	Source *source;
	const Run *run;

	Assert(listing != 0);
	if (successors->rollbacks != ced_change_count(successors->relid).rollbacks)
		start_over(successors);
	source = source_of(successors, &old->id);
	run = find_run(source, row);
	if (run == NULL && source->listing != listing)
	{
		read_rows(successors, old->max_time);
		source->listing = listing;
		run = find_run(source, row);
	}
	MemoryContextSwitchTo(caller);
	if (run == NULL)
		return false;
	*found = *(CedSuccessor *) list_nth(successors->targets, (int) run->target);
	found->row = run->new_row + (row - run->old_row);
	return true;
}

/* A segment is old if the snapshot sees it, or if a merge has made it of old ones. */
bool
ced_has_newer_rows(Oid relid)
{
	const CedSegmentList *seen = ced_manifest_list(relid, GetActiveSnapshot());
	const CedSegmentList *current = ced_manifest_list(relid, SnapshotSelf);
	CedDictionaryBuilder old;
	List *merges = NIL;
	CedRecentScan scan;

	ced_dictionary_init(&old);
	for (int i = 0; i < seen->count; i++)
		ced_dictionary_add(&old, &seen->items[i].id, UUID_LEN);
	ced_recent_begin(&scan, "successor", relid, false);
	while (ced_recent_next(&scan))
		if (!DatumGetBool(scan.rows.values[SUCCESSOR_IS_UPDATE]) &&
			ced_recent_author(&scan) == CED_BY_COMMITTED)
		{
			ced_dictionary_add(&old, DatumGetUUIDP(scan.rows.values[SUCCESSOR_SEGMENT]), UUID_LEN);
			merges = lappend(merges, unpack(&scan.rows));
		}

	foreach_ptr(Ced__Predecessors, merge, merges)
	{
		const ProtobufCBinaryData *ids = &merge->segments;

		for (size_t offset = 0; offset < ids->len; offset += UUID_LEN)
			if (ced_dictionary_find(&old, ids->data + offset, UUID_LEN) < 0)
				return true;
	}
	for (int i = 0; i < current->count; i++)
		if (current->items[i].own_command == InvalidCommandId &&
			ced_dictionary_find(&old, &current->items[i].id, UUID_LEN) < 0)
			return true;
	return false;
}
