/*
 * sorter.h
 *		Sorts strings of bytes, such as records of groups, within work_mem.
 */
#ifndef CED_SORTER_H
#define CED_SORTER_H

#include "port/pg_bswap.h"
#include "utils/tuplesort.h"

#include "format/cursor.h"

/* All zeros is an empty sorter.  It allocates in the current context. */
typedef struct CedSorter
{
	Tuplesortstate *sort; /* NULL while it is empty */
	StringInfoData input;
	bool is_sorted;
	CedCursor current; /* has nothing left before the first string, and after the last */
} CedSorter;

/* Adds a string, with a label in front of it that is compared as a number. */
extern void ced_sorter_add(CedSorter *sorter, int64 label, const char *bytes, size_t length);

/*
 * Moves on to the first string or the next.  Returns whether that has the label of the one
 * before, and starts with the same "prefix" bytes.
 */
extern bool ced_sorter_advance(CedSorter *sorter, size_t prefix);

/* Empties it.  Needed unless the transaction aborts. */
extern void ced_sorter_end(CedSorter *sorter);

/* The form of a number whose bytes sort as it does */
#define ced_sortable(number) pg_hton64((uint64) (number) ^ (UINT64CONST(1) << 63))

#endif
