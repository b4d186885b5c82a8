/*
 * recode.h
 *		Stores a table's rows again, with new values in some columns.
 */
#ifndef CED_RECODE_H
#define CED_RECODE_H

#include "nodes/execnodes.h"

#include "store/table.h"

/* How to read a table's segments once its definition has changed, and what to make of the rows */
typedef struct CedRecoding CedRecoding;

/*
 * Call before the definition changes, with an AccessExclusiveLock.  The result lives in
 * the current context, and does not keep the table open.
 */
extern CedRecoding *ced_recoding_begin(Relation rel);

/* The column's new value is an expression of the old row. */
extern void ced_recoding_compute(CedRecoding *recoding, AttrNumber attnum, Expr *expr);

/* These columns keep their values, in which a label is about to change. */
extern void ced_recoding_rename(CedRecoding *recoding, CedRenaming renaming,
								const Bitmapset *attnums);

/*
 * Replaces all segments.  It checks NOT NULL, but neither the key nor CHECK constraints.
 * "heap_rewrites" says that the same change would rewrite a heap table.
 */
extern void ced_recoding_finish(CedRecoding *recoding, Relation rel, bool heap_rewrites);

#endif
