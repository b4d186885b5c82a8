/*
 * lock.h
 *		The locks under which a table's rows are changed, in the order in which they are taken.
 *
 * 1. The writer lock keeps those who change rows apart from those who move them.
 * 2. A latch covers a statement from looking at rows until it has published its changes.
 * 3. From then on those changes are claims, which others wait for as for a heap's xmax.
 *
 * A writer publishes, and lets go of its latches, before it waits for any of these.
 * write/README.md has the modes, and an example.
 */
#ifndef CED_LOCK_H
#define CED_LOCK_H

#include "storage/lockdefs.h"
#include "utils/resowner.h"
#include "nodes/pg_list.h"

#include "store/manifest.h"

/*
 * For a statement that locks or changes rows, until it has published that: no segment is
 * replaced meanwhile.  Returns false only if it would have to wait and may not.
 */
extern bool ced_lock_for_rows(Oid relid, ResourceOwner owner, bool wait);
extern void ced_unlock_for_rows(Oid relid, ResourceOwner owner);

/*
 * For background work, until its transaction ends: no row is locked or changed meanwhile.
 * It waits only for statements, so the caller must look for the claims of transactions.
 */
extern void ced_lock_segments(Oid relid);

/* For a user's command: waits for all who have locked or changed a row, and keeps them out. */
extern void ced_lock_out_writers(Oid relid);

/* Whether another transaction may have a claim on a stored row. */
extern bool ced_has_other_writers(Oid relid);

/* Latches */

/* Stands for all series. */
#define CED_WHOLE_TABLE 0

/* A process that has so many, in all its tables, takes whole tables instead: locks are scarce. */
#define CED_MAX_SERIES_LATCHES 48

typedef struct CedLatches
{
	Oid relid;
	ResourceOwner owner;
	bool whole;
	int nseries;
	uint32 series[CED_MAX_SERIES_LATCHES];
} CedLatches;

/* "series" is a hash.  Returns false only if it would have to wait and may not. */
extern bool ced_latch_take(CedLatches *latches, uint32 series, bool wait);
extern void ced_latch_release(CedLatches *latches);

static inline bool
ced_latch_is_held(const CedLatches *latches)
{
	return latches->whole || latches->nseries > 0;
}

/* Claims */

/*
 * Other transactions' claims on the segments that overlap [low, high], and perhaps on later
 * ones.  So that no commit is missed, take the snapshot for a listing afterwards.
 */
extern List *ced_claims_read(Oid relid, int64 low, int64 high, bool additions);

/* The claims of strength CED_REWRITTEN that have committed, but not in the active snapshot. */
extern List *ced_claims_read_rewritten(Oid relid);

/* Locks rows until the transaction ends.  The caller has seen that nobody is in the way. */
extern void ced_claims_add(Oid relid, const CedSegmentInfo *segment, const uint64 *rows,
						   CedStrength strength);

/* A bitmap of the rows of one segment that have any claim, or NULL if there are none. */
extern uint64 *ced_claimed_rows(List *claims, const CedSegmentInfo *segment);

/* Who has a claim of at least this strength on a row, or InvalidTransactionId. */
extern TransactionId ced_claimant(List *claims, const CedSegmentInfo *segment, uint32 row,
								  CedStrength least);

#endif
