/*
 * fill.h
 *		A column's fill is its value in the segments written before it was added.
 */
#ifndef CED_FILL_H
#define CED_FILL_H

#include "store/table.h"

/* Sets the "fill" of each column that has one other than NULL. */
extern void ced_fill_load(CedTable *table);
extern void ced_fill_add(CedTable *table, int column, Datum value);
extern void ced_fill_add_bytes(Oid relid, AttrNumber attnum, const bytea *bytes);
extern void ced_fill_remove(Oid relid, AttrNumber attnum);

#endif
