/*
 * key.h
 *		A table's key: its series columns and its time, where NULLs are equal.
 */
#ifndef CED_KEY_H
#define CED_KEY_H

#include "executor/tuptable.h"

#include "store/table.h"

/* Two rows have the same key exactly if these are the same. */
typedef struct CedKey
{
	StringInfoData series;
	int64 time;
} CedKey;

/* The slot's values must be available.  May leak into the current context. */
extern void ced_key_of_slot(CedTable *table, const TupleTableSlot *slot, CedKey *key);

/* "vectors" are those of the series columns, in the table's order of them. */
extern void ced_series_of_vectors(const CedTable *table, CedVector **vectors, int row,
								  StringInfo series);

/* The attribute numbers */
extern Bitmapset *ced_key_columns(const CedTable *table);

/* The quoted names, separated by commas */
extern char *ced_key_names(const CedTable *table);

/* Likewise the values.  NULL unless the user may read the table: they may stem from a stored row.
 */
extern char *ced_key_values(const CedTable *table, const TupleTableSlot *slot);

/* Raises an error unless values of the series columns are equal only if their bytes are. */
extern void ced_key_check_types(const CedTable *table);

/* Raises a unique violation.  "hint" may be NULL. */
extern void ced_key_report_duplicate(const CedTable *table, const TupleTableSlot *slot,
									 const char *hint) __attribute__((noreturn));

#endif
