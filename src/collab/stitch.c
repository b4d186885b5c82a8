/*
 * stitch.c
 *		Sorts the pieces of each group by time, and joins them.
 *
 * A piece is sorted as plain bytes: the label of its window, its key, its first time,
 * and then its states.  Neighbouring groups thus lie close together in the table,
 * which helps when tangled ones are read again.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/nodeHash.h"
#include "miscadmin.h"
#include "port/pg_bswap.h"
#include "utils/memutils.h"
#include "utils/tuplesort.h"
#include "utils/typcache.h"

#include "collab/collab.h"
#include "collab/stitch.h"
#include "collab/untangle.h"
#include "compat.h"
#include "engine/groups.h"
#include "engine/spec.h"
#include "engine/trend.h"

#define BATCH_BYTES (64 * 1024)

/* The part of a key that tells the pieces apart: a NULL flag and a number */
#define PIECE_BYTES (1 + sizeof(int64))

struct CedStitch
{
	MemoryContext context;
	const Ced__ScanSpec *spec;
	size_t states_size;
	CedAggregate *aggregates;
	CedAggState *states;
	CedAggState *parts;

	Tuplesortstate *sort;
	bytea *next; /* the first piece of the next group */
	CedUntangler *untangler;
	StringInfoData out;
};

static void
append_sortable(StringInfo out, int64 number)
{
	uint64 bytes = pg_hton64((uint64) number ^ (UINT64CONST(1) << 63));

	CED_APPEND(out, bytes);
}

static void
sort_piece(CedStitch *stitch, CedCursor *records)
{
	const Ced__ScanSpec *spec = stitch->spec;
	const char *key = records->next;
	CedKeyPart parts[CED_MAX_KEYS];
	size_t length = ced_group_record_read(spec, records, parts, stitch->parts);
	StringInfo piece = &stitch->out;
	int64 label = 0;
	int64 start = PG_INT64_MAX;

	for (size_t i = 0; i < spec->n_keys; i++)
		if (spec->keys[i]->window != NULL && !parts[i].isnull)
			label = parts[i].number;
	for (size_t i = 0; i < spec->n_aggregates; i++)
		if (ced_is_trend(spec->aggregates[i]->op) && stitch->parts[i].count != 0)
			start = Min(start, ((CedTrend *) &stitch->parts[i])->first.time);

	piece->len = VARHDRSZ;
	append_sortable(piece, label);
	appendBinaryStringInfo(piece, key,
						   (int) (length - (parts[spec->n_keys - 1].isnull ? 1 : PIECE_BYTES)));
	ced_key_append_null(piece);
	append_sortable(piece, start);
	appendBinaryStringInfo(piece, (const char *) stitch->parts, (int) stitch->states_size);
	SET_VARSIZE(piece->data, piece->len);
	tuplesort_putdatum(stitch->sort, PointerGetDatum(piece->data), false);
}

static bytea *
next_piece(CedStitch *stitch)
{
	Datum piece;
	bool isnull;

	CHECK_FOR_INTERRUPTS();
	return ced_tuplesort_getdatum(stitch->sort, &piece, &isnull) ? DatumGetByteaP(piece) : NULL;
}

CedStitch *
ced_stitch_create(CedHost *host, const Ced__ScanSpec *spec, CedPartSet *parts)
{
	CedStitch *stitch = palloc(sizeof(CedStitch));
	CedCollab *collab = ced_collab_create(host, spec, parts, NULL, true);
	size_t states_size = spec->n_aggregates * sizeof(CedAggState);
	CedCursor records;

	*stitch = (CedStitch){.context = CurrentMemoryContext,
						  .spec = spec,
						  .states_size = states_size,
						  .aggregates = palloc(spec->n_aggregates * sizeof(CedAggregate)),
						  .states = palloc(states_size),
						  .parts = palloc(states_size),
						  .sort = tuplesort_begin_datum(
							  BYTEAOID, lookup_type_cache(BYTEAOID, TYPECACHE_LT_OPR)->lt_opr,
							  InvalidOid, false, work_mem, NULL, TUPLESORT_NONE),
						  .untangler = ced_untangler_create(host, spec, parts)};
	initStringInfo(&stitch->out);
	for (int i = 0; i < (int) spec->n_aggregates; i++)
		ced_aggregate_init(&stitch->aggregates[i], spec, i);

	while (ced_collab_next_groups(collab, &records))
		while (records.left > 0)
			sort_piece(stitch, &records);
	ced_collab_end(collab);
	tuplesort_performsort(stitch->sort);
	stitch->next = next_piece(stitch);
	return stitch;
}

/* Joins the pieces of the next group, which then goes out or waits to be untangled. */
static void
join_group(CedStitch *stitch)
{
	bytea *first = stitch->next;
	const char *key = VARDATA(first) + sizeof(int64);
	size_t length = ced_entry_length(first) - 2 * sizeof(int64) - stitch->states_size;
	bool tangled = false;

	memset(stitch->states, 0, stitch->states_size);
	do
	{
		bytea *piece = stitch->next;

		memcpy(stitch->parts, VARDATA(piece) + length + 2 * sizeof(int64), stitch->states_size);
		for (size_t i = 0; i < stitch->spec->n_aggregates; i++)
			ced_aggregate_merge(&stitch->aggregates[i], &stitch->states[i], &stitch->parts[i]);
		if (piece != first)
			pfree(piece);
		stitch->next = next_piece(stitch);
	} while (stitch->next != NULL && VARSIZE(stitch->next) == VARSIZE(first) &&
			 memcmp(VARDATA(stitch->next) + sizeof(int64), key, length) == 0);

	for (size_t i = 0; i < stitch->spec->n_aggregates; i++)
		tangled |= ced_is_trend(stitch->spec->aggregates[i]->op) && stitch->states[i].count < 0;
	if (tangled)
		ced_untangler_add(stitch->untangler, key, length, stitch->states, &stitch->out);
	else
	{
		appendBinaryStringInfo(&stitch->out, key, (int) length);
		appendBinaryStringInfo(&stitch->out, (const char *) stitch->states,
							   (int) stitch->states_size);
	}
	pfree(first);
}

bool
ced_stitch_next(CedStitch *stitch, CedCursor *records)
{
	MemoryContext caller = MemoryContextSwitchTo(stitch->context);

	resetStringInfo(&stitch->out);
	while (stitch->next != NULL && stitch->out.len < BATCH_BYTES)
		join_group(stitch);
	if (stitch->next == NULL)
		ced_untangler_flush(stitch->untangler, &stitch->out);
	MemoryContextSwitchTo(caller);
	*records = (CedCursor){stitch->out.data, stitch->out.len, "a list of groups"};
	return records->left > 0;
}

void
ced_stitch_end(CedStitch *stitch)
{
	tuplesort_end(stitch->sort);
}
