/*
 * claims.h
 *		What running transactions have done to a table's rows, which others may have to wait for.
 */
#ifndef CED_CLAIMS_H
#define CED_CLAIMS_H

#include "store/manifest.h"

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
