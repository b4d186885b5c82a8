/*
 * lanes.c
 *		Opens and closes the further connections of a scan.
 */
#include "postgres.h"

#include "collab/lanes.h"
#include "collab/lease.h"

static void
close_lanes(void *arg)
{
	CedLanes *lanes = arg;

	for (int i = 1; i < CED_MAX_LANES && lanes->links[i] != NULL; i++)
		ced_link_hang_up(lanes->links[i]);
}

CedLanes *
ced_lanes_create(CedLink *link, int limit)
{
	CedLanes *lanes = palloc(sizeof(CedLanes));

	*lanes = (CedLanes){.links = {link}, .ready = 1, .limit = limit};
	lanes->on_reset = (MemoryContextCallback){.func = close_lanes, .arg = lanes};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &lanes->on_reset);
	return lanes;
}

void
ced_lanes_widen(CedLanes *lanes)
{
	for (int i = lanes->ready; i < Min(lanes->offered, lanes->limit); i++)
	{
		bool ready;

		lanes->links[i] = ced_link_next_lane(lanes->links[i - 1]);
		if (!ced_link_try_connecting(lanes->links[i], &ready))
			lanes->limit = i;
		else if (ready && i == lanes->ready)
			lanes->ready++;
	}
}

CedLink *
ced_lanes_choose(const CedLanes *lanes, const List *leases)
{
	int chunks[CED_MAX_LANES] = {0};
	int best = 0;
	ListCell *cell;

	for (int i = 0; i < lanes->ready; i++)
	{
		foreach(cell, leases)
		{
			const CedLease *lease = lfirst(cell);

			chunks[i] += lease->call->link == lanes->links[i] ? lease->chunks : 0;
		}
		best = chunks[i] < chunks[best] ? i : best;
	}
	return lanes->links[best];
}
