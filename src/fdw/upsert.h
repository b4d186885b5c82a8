/*
 * upsert.h
 *		INSERT ... ON CONFLICT, which core leaves to a foreign table's wrapper, and who may
 *		overwrite a row of a table that has the option duplicates 'replace'.
 */
#ifndef CED_UPSERT_H
#define CED_UPSERT_H

#include "nodes/execnodes.h"

#include "write/writer.h"

typedef struct CedUpsert CedUpsert;

/* NULL if the statement has no such clause, or the table no key. */
extern CedUpsert *ced_upsert_begin(ModifyTableState *statement, ResultRelInfo *result,
								   CedWriter *writer);

/* The row that was inserted or updated, or NULL. */
extern TupleTableSlot *ced_upsert_row(CedUpsert *upsert, TupleTableSlot *slot);

/* What to do without such a clause.  May restrict what the writer may replace. */
extern CedDuplicates ced_choose_duplicates(EState *estate, ResultRelInfo *result,
										   CedWriter *writer);

#endif
