/*
 * work.h
 *		Runs the query of a rollup as its owner, and with its own settings.
 */
#ifndef CED_WORK_H
#define CED_WORK_H

#include "rollup/shape.h"
#include "write/rollup_changes.h"

typedef struct CedRollupWork
{
	CedRollup *rollup;
	Snapshot snapshot; /* of the source, if that is to be read */
	CedDefinition definition;
	CedWindows *windows; /* the definition's */
	CedRollupShape shape;

	/* To go back to */
	Oid user;
	int security;
	int settings;
} CedRollupWork;

/* Becomes the owner until the end of the work, or an error.  A new rollup gets its lengths. */
extern CedRollupWork *ced_work_begin(CedRollup *rollup, Snapshot snapshot);
extern void ced_work_end(const CedRollupWork *work);

/* Refuses a rollup that would suspend its source's retention until each window has ended. */
extern void ced_work_check_retention(const CedRollupWork *work);

/* Sets how values are written and read.  Returns the level for AtEOXact_GUC(). */
extern int ced_fix_settings(const char *zone, const char *search_path);

#endif
