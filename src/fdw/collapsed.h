/*
 * collapsed.h
 *		Holds back the groups of a collapsed scan until it is sure to succeed.
 *
 * Such a scan computes keys and aggregates also for rows that a join or a filter
 * above it will drop.  An overflow or a division by zero in one of those must not
 * fail the query, so the scan then starts again, with ordinary rows.
 */
#ifndef CED_COLLAPSED_H
#define CED_COLLAPSED_H

#include "collab/collab.h"

typedef struct CedCollapsed CedCollapsed;

/* Lives in the current context. */
extern CedCollapsed *ced_collapsed_create(void);

/* Runs the scan to its end. */
extern void ced_collapsed_fill(CedCollapsed *collapsed, CedCollab *collab);

/* Some more records, valid until the next call, or false at the end. */
extern bool ced_collapsed_next(CedCollapsed *collapsed, CedCursor *records);
extern void ced_collapsed_end(CedCollapsed *collapsed);

#endif
