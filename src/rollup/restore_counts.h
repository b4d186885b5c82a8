/*
 * restore_counts.h
 *		Notices when a rollup's definition and its rows come from different dumps.
 */
#ifndef CED_RESTORE_COUNTS_H
#define CED_RESTORE_COUNTS_H

#include "write/rollup_changes.h"

/* The rollup has just been created from a dump in which it and its source had so many rows. */
extern void ced_counts_expect(const CedRollup *rollup, int64 rows, int64 source_rows);

/* A statement of a restore has added rows to a table, which may be of any kind. */
extern void ced_counts_note(Oid relid, uint64 rows);

/* The rollup has been told which of its windows are frozen, so the counts do not matter. */
extern void ced_counts_waive(Oid rollup);

/* Whether any session has restored rows of the rollup. */
extern bool ced_counts_has_rows(Oid rollup);

/* Raises an error if a refresh might replace windows that should be frozen. */
extern void ced_counts_check(const CedRollup *rollup, Snapshot snapshot);

#endif
