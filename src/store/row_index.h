/*
 * row_index.h
 *		Finds the rows of some segments again in others, by their values.
 *
 * It needs no Relation, and holds about one segment's rows in memory at a time.
 */
#ifndef CED_ROW_INDEX_H
#define CED_ROW_INDEX_H

#include "proto/archive.pb-c.h"
#include "store/manifest.h"

/* Some rows of a segment */
typedef struct CedRowSet
{
	CedSegmentInfo info;
	const Ced__Description *description; /* has the fills */
	uint64 *rows;
	uint32 count;

	/* Into the current context */
	CedSegment *(*open)(const struct CedRowSet *set);
	void *owner;
} CedRowSet;

/* With the segment's live rows.  Opens it as an archive's, unless the caller sets "open". */
extern CedRowSet *ced_row_set_create(const CedSegmentInfo *segment,
									 const Ced__Description *description, void *owner);

static inline void
ced_row_set_remove(CedRowSet *set, uint32 row)
{
	set->count -= ced_bit_test(set->rows, row);
	set->rows[row / 64] &= ~(UINT64CONST(1) << row % 64);
}

typedef struct CedIndexedRow
{
	CedRowSet *set;
	uint32 row;
	int32 previous; /* the row before it that has the same code, or -1 */
} CedIndexedRow;

/* Rows that are equal in the compared columns have the same code. */
typedef struct CedRowIndex
{
	List *sets;
	List *attnums;
	CedDictionaryBuilder codes;
	CedIndexedRow *rows;
	int32 *last; /* by code */
} CedRowIndex;

/* In order of time, those of "sets" that may have a row in common with one of "others". */
extern List *ced_row_sets_near(List *sets, List *others);

/* Takes the first few sets off a list that has some.  "attnums" must include the time. */
extern CedRowIndex *ced_row_index_build(List **sets, List *attnums);

/* For each row of the segment, the code that it has if it is in the set, or -1.  NULL for none. */
extern int32 *ced_row_index_look_up(const CedRowIndex *index, const CedRowSet *set);

/* Takes a row with that code out of the index and of its set.  NULL if none is left. */
extern const CedIndexedRow *ced_row_index_take(CedRowIndex *index, int32 code);

/* Pairs equal rows off one by one, and takes each pair out of its sets. */
extern void ced_row_sets_cancel(List *left, List *right, List *attnums);

#endif
