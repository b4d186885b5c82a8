/*
 * blocks.h
 *		Cuts an ordered input into blocks of whole partitions.
 *
 * A block is as small as a batch or a partition allows, so that it stays in the processor's cache.
 */
#ifndef CED_BLOCKS_H
#define CED_BLOCKS_H

#include "upper/comparison.h"
#include "upper/node.h"

typedef struct CedBlocks
{
	CedNode *node;
	CedComparison *keys; /* rows that agree in these are a partition */
	int nkeys;
	size_t overhead; /* the node's own memory for each row */

	/* A sort needs more for each run of rows that agree in so many keys. */
	int nrun_keys;
	size_t run_overhead;
	uint32 nruns;

	/* The block is the store's first "count" rows.  What follows is the start of one partition. */
	CedRowStore *store;
	uint32 count;
	uint32 *ends; /* of its partitions */
	uint32 npartitions;
	uint32 capacity;
} CedBlocks;

/* For the node's outer input.  Lives in the current context. */
extern CedBlocks *ced_blocks_create(CedNode *node, CedComparison *keys, int nkeys, size_t overhead);

/* False at the end.  That is also when a partition has outgrown work_mem: the node is handed over.
 */
extern bool ced_blocks_next(CedBlocks *blocks);

/* Leaves this block and all later rows to PostgreSQL's node. */
extern void ced_blocks_hand_over(CedBlocks *blocks);

#endif
