/*
 * window_ranks.c
 *		The window functions that number a partition's rows.
 */
#include "postgres.h"

#include "utils/fmgroids.h"

#include "upper/window_call.h"

typedef struct Ranking
{
	CedWindowCall call;
	int64 *ranks;
	uint32 capacity;
} Ranking;

static bool
ranks_accept(const WindowFunc *function)
{
	Oid id = function->winfnoid;

	return id == F_ROW_NUMBER || id == F_RANK_ || id == F_DENSE_RANK_ || id == F_PERCENT_RANK_ ||
		   id == F_CUME_DIST_ || (id == F_NTILE && ced_window_constant(function, 0) > 0);
}

static CedWindowCall *
ranks_create(const WindowFunc *function, CedProgram *program)
{
	Ranking *r = palloc0(sizeof(Ranking));

	r->call.overhead = sizeof(int64);
	r->ranks = palloc(0);
	return &r->call;
}

/* The first tiles have one row more than the others. */
static void
cut_into_tiles(int64 *ranks, uint32 count, uint32 tiles)
{
	for (uint32 tile = 0, row = 0; row < count; tile++)
		for (uint32 end = row + count / tiles + (tile < count % tiles); row < end; row++)
			ranks[row] = tile + 1;
}

static void
rank_partition(Oid function, const bool *first_peers, int64 *ranks, uint32 count)
{
	int64 rank = 0;

	if (function == F_CUME_DIST_)
	{
		for (uint32 row = count, end = count; row-- > 0; end = first_peers[row] ? row : end)
			ranks[row] = ced_float_bits((double) end / count);
		return;
	}
	for (uint32 row = 0; row < count; row++)
		ranks[row] = rank = !first_peers[row] ? rank : (function == F_DENSE_RANK_ ? rank : row) + 1;
	for (uint32 row = 0; function == F_PERCENT_RANK_ && row < count; row++)
		ranks[row] = ced_float_bits((double) (ranks[row] - 1) / Max(count - 1, 1));
}

static void
ranks_begin(CedWindowCall *call)
{
	Ranking *r = (Ranking *) call;
	Oid function = call->function->winfnoid;
	int64 *ranks = r->ranks =
		ced_reserve(r->ranks, sizeof(int64), &r->capacity, call->frames->blocks->count);

	ced_foreach_partition(first, end, call->frames->blocks)
	{
		if (function == F_ROW_NUMBER)
			for (uint32 row = first; row < end; row++)
				ranks[row] = row - first + 1;
		else if (function == F_NTILE)
			cut_into_tiles(ranks + first, end - first, ced_window_constant(call->function, 0));
		else
			rank_partition(function, ced_frames_peers(call->frames) + first, ranks + first,
						   end - first);
	}
}

static CedVector *
ranks_next(CedWindowCall *call, uint32 first, int count)
{
	ced_column_gather((CedStoredColumn){((Ranking *) call)->ranks, NULL}, NULL, first, count,
					  call->result);
	return call->result;
}

const CedWindowFunction ced_window_ranks = {ranks_accept, ranks_create, ranks_begin, ranks_next};
