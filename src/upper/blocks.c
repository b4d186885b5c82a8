/*
 * blocks.c
 *		Reads batches until a partition has ended.
 */
#include "postgres.h"

#include "upper/blocks.h"

/* Small batches are collected until they have this many rows. */
#define MIN_BLOCK_ROWS 512

CedBlocks *
ced_blocks_create(CedNode *node, CedComparison *keys, int nkeys, size_t overhead)
{
	CedBlocks *blocks = palloc(sizeof(CedBlocks));

	*blocks =
		(CedBlocks){node, keys, nkeys, overhead, .store = ced_row_store_create(node->outer->shape)};
	return blocks;
}

static void
end_partition(CedBlocks *blocks, uint32 end)
{
	blocks->ends =
		ced_reserve(blocks->ends, sizeof(uint32), &blocks->capacity, blocks->npartitions + 1);
	blocks->count = blocks->ends[blocks->npartitions++] = end;
}

/* Once the runs have turned out short, each row is taken for one. */
static void
count_runs(CedBlocks *blocks, uint32 first, bool *changes)
{
	const CedRowStore *store = blocks->store;

	memset(changes, true, store->count - first);
	if (blocks->nruns <= Max(first / 4, CED_PAGE_ROWS))
		ced_mark_changes(blocks->keys, blocks->nrun_keys, store, first, store->count, changes);
	for (uint32 i = 0; i < store->count - first; i++)
		blocks->nruns += changes[i];
}

static bool
is_too_large(const CedBlocks *blocks)
{
	size_t runs = blocks->nruns * blocks->run_overhead;

	return runs > ced_work_mem() ||
		   ced_row_store_exceeds(blocks->store, blocks->overhead, ced_work_mem() - runs);
}

static void
add_batch(CedBlocks *blocks, const CedExecBatch *batch)
{
	CedRowStore *store = blocks->store;
	uint32 first = Max(store->count, 1);
	bool changes[CED_PAGE_ROWS];

	ced_row_store_add(store, batch->vectors, &batch->rows);
	ced_mark_changes(blocks->keys, blocks->nkeys, store, first, store->count, changes);
	for (bool *at = changes; (at = memchr(at, true, store->count - first - (at - changes))) != NULL;
		 at++)
		end_partition(blocks, first + (uint32) (at - changes));
	if (blocks->nrun_keys > 0)
		count_runs(blocks, first, changes);
}

bool
ced_blocks_next(CedBlocks *blocks)
{
	CedRowStore *store = blocks->store;

	if (blocks->node->is_handed_over)
		return false;
	ced_row_store_keep(store, NULL, store->count - blocks->count);
	blocks->count = blocks->npartitions = 0;
	blocks->nruns = store->count;
	while (blocks->count == 0 || store->count < MIN_BLOCK_ROWS)
	{
		const CedExecBatch *batch;

		if (blocks->count == 0 && is_too_large(blocks))
		{
			ced_blocks_hand_over(blocks);
			return false;
		}
		if ((batch = ced_node_next(blocks->node->outer)) == NULL)
		{
			if (store->count > blocks->count)
				end_partition(blocks, store->count);
			break;
		}
		add_batch(blocks, batch);
	}
	return blocks->count > 0;
}

void
ced_blocks_hand_over(CedBlocks *blocks)
{
	CedNode *node = blocks->node;

	ced_node_hand_over(node, &outerPlanState(node->state), blocks->store, node->outer, NULL);
	blocks->count = blocks->npartitions = 0;
}
