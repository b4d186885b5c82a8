/*
 * portable.h
 *		A rollup's definition and history as bytes, for its archive.
 */
#ifndef CED_PORTABLE_H
#define CED_PORTABLE_H

#include "nodes/primnodes.h"
#include "utils/snapshot.h"

/*
 * NULL if the table is no rollup.  Use the snapshot that lists the table's rows.  The bytes
 * change when the definition or the history does, or the source's oldest row; not with each write.
 */
extern bytea *ced_rollup_export(Oid relid, Snapshot snapshot);

/* The table that must have been recovered first. */
extern RangeVar *ced_rollup_exported_source(const bytea *state);

/*
 * Gives the user's table that history.  If it is no rollup yet, it becomes one, and its view is
 * created.  Call it in the transaction that brings the archived rows, once those are in the table,
 * and let them win over the table's own: windows that can be computed again will be.
 */
extern void ced_rollup_import(Oid relid, const bytea *state);

#endif
