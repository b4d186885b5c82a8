/*
 * recent.h
 *		Tables whose rows matter only to the snapshots that are older than their authors.
 *
 * Such a row is deleted as soon as it is inserted.  VACUUM then keeps it until every snapshot
 * sees its transaction as ended, so nobody has to clean up.  The first two columns, which
 * are also the index, are a ced_fdw table and the author's transaction id.
 */
#ifndef CED_RECENT_H
#define CED_RECENT_H

#include "server/catalog.h"

typedef enum CedAuthor
{
	CED_BY_US,
	CED_BY_RUNNING,
	CED_BY_COMMITTED,
	CED_BY_ABORTED
} CedAuthor;

typedef struct CedRecentScan
{
	CedCatalogScan rows;
	const char *name;
	Oid relid;
	bool with_own;
	Snapshot snapshot;
	uint64 next_xid; /* gives the snapshot's ids their epoch */
} CedRecentScan;

/* Sets the first two values itself.  None may be NULL. */
extern void ced_recent_insert(const char *name, Oid relid, Datum *values);

/*
 * Finds the rows of the other transactions that the active snapshot does not see as ended, and
 * perhaps our own.  The scan ends when it has no next row.
 */
extern void ced_recent_begin(CedRecentScan *scan, const char *name, Oid relid, bool with_own);
extern bool ced_recent_next(CedRecentScan *scan);
extern CedAuthor ced_recent_author(const CedRecentScan *scan);

#endif
