/*
 * frames.h
 *		Finds the peers and the frame of each row in a block of partitions.
 */
#ifndef CED_FRAMES_H
#define CED_FRAMES_H

#include "upper/blocks.h"

/* One end of a frame that lies at a distance from the current row */
typedef struct CedOffset
{
	Datum value;
	FmgrInfo in_range;
	bool is_plain; /* the distance is "number", in the words of the order's key */
	int64 number;
} CedOffset;

typedef struct CedFrames
{
	const WindowAgg *plan;
	const CedBlocks *blocks;
	ExprContext *context;
	CedComparison *order;
	CedOffset offsets[2];

	/* By row of the block; NULL until they are asked for */
	bool *first_peers;
	uint32 *starts; /* neither these nor the ends ever fall */
	uint32 *ends;

	char *memory;
	uint32 capacity;
} CedFrames;

/* What they take for each row */
#define CED_FRAMES_OVERHEAD (2 * sizeof(uint32) + sizeof(bool))

extern bool ced_can_frame(const WindowAgg *plan);

/* Lives in the current context.  NULL if an offset is one that PostgreSQL refuses. */
extern CedFrames *ced_frames_create(WindowAggState *state, const CedBlocks *blocks);

/* Forgets the previous block. */
extern void ced_frames_begin(CedFrames *frames);

/* For each row, whether no earlier one of its partition ranks the same */
extern const bool *ced_frames_peers(CedFrames *frames);

/* Sets the starts and ends.  A frame whose end is not after its start is empty. */
extern void ced_frames_find(CedFrames *frames);

#define ced_foreach_partition(first, end, blocks)                                                  \
	for (uint32 number_ = 0, first = 0, end = 0;                                                   \
		 number_ < (blocks)->npartitions && (end = (blocks)->ends[number_]) > 0;                   \
		 first = end, number_++)

#endif
