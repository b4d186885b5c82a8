/*
 * query.h
 *		A plan with values for its parameters: the spec, and how to read its results.
 */
#ifndef CED_QUERY_H
#define CED_QUERY_H

#include "executor/tuptable.h"

#include "plan/aggregates.h"
#include "plan/plan.h"

typedef struct CedQuery
{
	CedTable *table;
	Ced__ScanSpec *spec;
	CedTableColumn **columns; /* by the spec's columns */

	/* For groups: by key, then by aggregate.  A float key has one, for the sign of a zero. */
	int nresults;
	CedResult *results;
	CedRecord *record;
} CedQuery;

/* Raises core's error if the user may not run a function that the engine stands in for. */
extern void ced_query_check_rights(const CedPlan *plan);

/* Lives in the current context. */
extern CedQuery *ced_query_create(const CedPlan *plan, CedTable *table,
								  const NullableDatum *params);

/* Stores the next group record.  If "records" is NULL, stores the aggregates of no rows. */
extern void ced_query_store_group(CedQuery *query, CedCursor *records, TupleTableSlot *slot);

static inline CedTableColumn *
ced_query_output(const CedQuery *query, int output)
{
	return query->columns[query->spec->outputs[output]];
}

#endif
