/*
 * key_index.h
 *		Finds the rows of one segment by their keys.
 */
#ifndef CED_KEY_INDEX_H
#define CED_KEY_INDEX_H

#include "store/manifest.h"
#include "write/key.h"

#define CED_NO_ROW PG_UINT32_MAX

typedef struct CedKeyIndex CedKeyIndex;

/* Lives in the current context, where it keeps all that it decodes.  Load the fills first. */
extern CedKeyIndex *ced_key_index_open(CedTable *table, const CedSegmentInfo *info,
									   Snapshot snapshot);

/* The last row with this key that is not in the bitmap "deleted", which may be NULL. */
extern uint32 ced_key_index_find(CedKeyIndex *index, const CedKey *key, const uint64 *deleted);

/* The page of a row, with all the table's columns. */
extern const CedBatch *ced_key_index_page(CedKeyIndex *index, uint32 row);

#endif
