/*
 * collab.h
 *		A scan that gives the same rows or groups on whichever tiers it runs.
 */
#ifndef CED_COLLAB_H
#define CED_COLLAB_H

#include "collab/part_set.h"
#include "engine/group_stream.h"

typedef struct CedCollab CedCollab;

/* A page of results, valid until the next is asked for. */
typedef struct CedBlock
{
	CedRows rows;
	int count;
	CedVector **vectors; /* by output */

	/* Where the rows are stored, unless the cloud has filtered them */
	const CedPart *part;
	uint32 first_row;
} CedBlock;

/*
 * Lives in the current context, and is abandoned with it.  The processes of a
 * parallel scan share "claims", and their groups are then only partial.
 */
extern CedCollab *ced_collab_create(CedHost *host, const Ced__ScanSpec *spec, CedPartSet *parts,
									pg_atomic_uint32 *claims, bool partial);

/* For a series scan.  NULL at the end. */
extern const CedBlock *ced_collab_next_block(CedCollab *collab);

/*
 * For an aggregation scan: some more records (see groups.h), or false at the end.
 * In a parallel scan there may be none.
 */
extern bool ced_collab_next_groups(CedCollab *collab, CedCursor *records);

/* Needed unless the transaction aborts, and before another scan of the same parts. */
extern void ced_collab_end(CedCollab *collab);

#endif
