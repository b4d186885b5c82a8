/*
 * claims.h
 *		The rows that running transactions have deleted, which are thereby locked.
 */
#ifndef CED_CLAIMS_H
#define CED_CLAIMS_H

#include "store/manifest.h"

/* A bitmap of those in one segment, or NULL if there are none. */
extern uint64 *ced_claimed_rows(List *claims, const CedSegmentInfo *segment);

/* Who has deleted a row that ced_claimed_rows() names. */
extern TransactionId ced_claimant(List *claims, const CedSegmentInfo *segment, uint32 row);

#endif
