/*
 * ordered_groups.h
 *		An aggregation scan that returns its groups in the order of their windows.
 */
#ifndef CED_ORDERED_GROUPS_H
#define CED_ORDERED_GROUPS_H

#include "collab/collab.h"

typedef struct CedGroupOrder
{
	int key; /* of the spec: a window on the time column */
	bool newest_first;
	uint32 first_windows; /* a guess at how many will be fetched; 0 for all */
} CedGroupOrder;

typedef struct CedOrderedGroups CedOrderedGroups;

/* Lives in the current context. */
extern CedOrderedGroups *ced_ordered_groups_create(CedHost *host, const Ced__ScanSpec *spec,
												   CedPartSet *parts, CedGroupOrder order);

/* The next record (see groups.h), valid until the next call; false at the end. */
extern bool ced_ordered_groups_next(CedOrderedGroups *ordered, CedCursor *record);

/* Needed unless the transaction aborts. */
extern void ced_ordered_groups_end(CedOrderedGroups *ordered);

#endif
