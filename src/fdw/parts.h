/*
 * parts.h
 *		The segments that the passes of a scan have needed so far.
 */
#ifndef CED_PARTS_H
#define CED_PARTS_H

#include "nodes/execnodes.h"

#include "exec/part_set.h"
#include "fdw/query.h"
#include "store/manifest.h"

typedef struct CedParts
{
	CedHost host; /* first, so that its callbacks can find the rest */
	CedTable *table;
	EState *estate;
	Snapshot snapshot;
	bool only_latest; /* so excerpts stand for cold segments, until a pass cannot use them */

	MemoryContext context; /* of the rest */
	int64 low;			   /* it has all that overlap these times */
	int64 high;
	int64 excerpts_end;		  /* a pass must want the times up to here, if it has any excerpt */
	CedSegmentList *segments; /* NULL before the first pass */
	CedPartSet *set;		  /* numbered by their place there */
	List *columns;			  /* the attribute for each of the spec's */
	bool needs_fills;
	bool is_filtered; /* by more than its times, and so of no use to another pass */
} CedParts;

/* Lists those of the next pass.  Unless "may_move", the scan stays on the edge. */
extern void ced_parts_list(CedParts *parts, const CedQuery *query, bool may_move);

/* The most that any pass can have. */
extern int64 ced_parts_count(const CedParts *parts);

#endif
