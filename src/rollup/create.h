/*
 * create.h
 *		Makes a table that has come from a dump or an archive a rollup again.
 */
#ifndef CED_CREATE_H
#define CED_CREATE_H

#include "nodes/primnodes.h"

#include "write/rollup_changes.h"

/*
 * Sets the rollup's view and source, checks the user's rights, and lists it.  It computes nothing.
 * The view is created from "query" if it is missing; with an empty query it must exist.
 */
extern void ced_rollup_restore(CedRollup *rollup, RangeVar *view, const char *query);

/* The name, type and collation, as CREATE TABLE takes them. */
extern char *ced_column_sql(const FormData_pg_attribute *column);

#endif
