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

/* The definition in such bytes, unchecked */
typedef struct CedExportedRollup
{
	RangeVar *view;
	const char *query;
	const char *zone;
	const char *search_path;
} CedExportedRollup;

extern CedExportedRollup ced_rollup_exported(const bytea *bytes);

/* Makes the user's table that rollup, without its history, and creates its view. */
extern void ced_rollup_define(Oid relid, const bytea *bytes);

/*
 * Gives the user's rollup that history.  Call it in the transaction that brings the archived rows,
 * once those are in the table and the source has its own.  Let them win over the table's: windows
 * that can be computed again will be.
 */
extern void ced_rollup_import(Oid relid, const bytea *bytes);

#endif
