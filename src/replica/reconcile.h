/*
 * reconcile.h
 *		Finds the rows that a table and its archive both have, in different segments.
 */
#ifndef CED_RECONCILE_H
#define CED_RECONCILE_H

#include "store/row_reader.h"

/* Why a row of the table can neither stay nor go */
typedef enum CedDoubt
{
	CED_NO_DOUBT,
	CED_DOUBT_LACKING,	 /* a copied row, of whose series and time the archive has none */
	CED_DOUBT_DIFFERENT, /* the archive has other values for its series and time */
	CED_DOUBT_EQUAL		 /* a new row without a key, which equals an archived one */
} CedDoubt;

typedef struct CedVerdict
{
	CedDoubt doubt; /* of the earliest such row */
	int64 doubt_time;
	int64 own_from; /* the earliest row that is new or in doubt */
} CedVerdict;

typedef struct CedReconciler CedReconciler;

/*
 * Copied rows from before "expired" may go.  With "is_derived", rows can be computed again: the
 * archive's replace the table's, and none is in doubt.
 */
extern CedReconciler *ced_reconcile_begin(const CedTable *table, int64 expired, bool is_derived);

/* Its rows up to "copied_until" may have come from the archive's writer.  Later ones are new. */
extern void ced_reconcile_add_own(CedReconciler *reconciler, CedSegmentInfo *own,
								  int64 copied_until);

/* After all of those: whether archived rows of these times matter, and then a page of them. */
extern bool ced_reconcile_wants(CedReconciler *reconciler, int64 low, int64 high);
extern void ced_reconcile_add_archived(CedReconciler *reconciler, const CedRowReader *page);

/* Deletes, in their CedSegmentInfos, the table's rows for which the archive's stand. */
extern CedVerdict ced_reconcile_end(CedReconciler *reconciler);

extern void ced_segment_strike(CedSegmentInfo *segment, uint32 row);

#endif
