/*
 * upsert.h
 *		INSERT ... ON CONFLICT, which core leaves to a foreign table's wrapper.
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

#endif
