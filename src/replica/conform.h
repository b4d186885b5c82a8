/*
 * conform.h
 *		Whether an archive's rows mean the same in a table, and are allowed there.
 *
 * These raise an error to refuse the recovery.
 */
#ifndef CED_CONFORM_H
#define CED_CONFORM_H

#include "store/row_reader.h"
#include "store/shipment.h"

/*
 * Compares the columns, the key, the unit of time, the retention and a rollup's query.
 * A table that "is_recreated" has the archive's own expressions, although parsing may have
 * respelled them.
 */
extern void ced_conform_definition(CedTable *table, const CedReplica *target,
								   const CedSegmentSet *archive, bool is_recreated);

/* Gives the table the archive's fills, where "adopted" needs them and "own" does not mind. */
extern void ced_conform_fills(CedTable *table, const CedReplica *target,
							  const Ced__Description *description, const CedSegmentList *adopted,
							  const CedSegmentList *own);

typedef struct CedRowCheck CedRowCheck;

/* For the conditions that the archive does not vouch for.  NULL if there are none. */
extern CedRowCheck *ced_conform_begin(const CedTable *table, const CedReplica *target,
									  const Ced__Description *description, bool is_recreated);
extern void ced_conform_page(CedRowCheck *check, CedRowReader *page);
extern void ced_conform_end(CedRowCheck *check);

/* Rows before this time are due to be dropped. */
extern int64 ced_conform_expiry(const CedTable *table, const Interval *retention);

extern void ced_refuse_recovery(const CedReplica *target, int sqlstate, const char *reason,
								const char *hint) __attribute__((noreturn));

#endif
