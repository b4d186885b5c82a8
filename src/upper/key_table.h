/*
 * key_table.h
 *		Numbers the distinct keys of rows, in the order of their first appearance.
 */
#ifndef CED_KEY_TABLE_H
#define CED_KEY_TABLE_H

#include "upper/comparison.h"

/* Rows are worth taking by runs if they have no more than this many. */
#define CED_MAX_RUNS 24

/* The numbers of some rows */
typedef struct CedNumbering
{
	uint32 numbers[CED_PAGE_ROWS]; /* by row; CED_NO_ROW for a key that the table lacks */
	CedRows added;				   /* the first row of each key that is new */

	/* Unless this is 0, all the rows in [starts[i], starts[i + 1]) have the first one's number. */
	int nruns;
	int starts[CED_MAX_RUNS + 1];
} CedNumbering;

typedef struct CedKeyTable
{
	int nkeys;
	CedComparison *keys;
	uint32 count;

	/* A key is "width" words: one for each column, and a second for an int8, to mark NULL. */
	int width;
	int64 *stored;
	uint32 capacity;
	uint32 *slots; /* a number plus 1, or 0 */
	int bits;
	uint32 hashed;	 /* the keys below this number have slots */
	uint32 probes;	 /* rows of the last batch that had to be hashed */
	uint32 expected; /* keys; its owner may set this */
	uint32 last;	 /* the number that was found last */

	/* Those of the batch in hand */
	const int64 **words;
	int64 (*scratch)[CED_PAGE_ROWS];
} CedKeyTable;

/* Lives in the current context.  The comparisons become its own. */
extern CedKeyTable *ced_key_table_create(CedComparison *keys, int nkeys);
extern void ced_key_table_clear(CedKeyTable *table);
extern size_t ced_key_table_memory(const CedKeyTable *table);

/* Each key is in the vector that its comparison names.  NULL is a value like any other. */
extern void ced_key_table_find(CedKeyTable *table, CedVector **vectors, const CedRows *rows,
							   bool add, CedNumbering *result);

#endif
