/*
 * retype.h
 *		ALTER COLUMN ... TYPE and ALTER TYPE ... RENAME VALUE, for the stored rows.
 *
 * Core changes only the catalogs of a foreign table, and refuses USING for one.
 */
#ifndef CED_RETYPE_H
#define CED_RETYPE_H

#include "nodes/plannodes.h"

typedef struct CedRetype CedRetype;

/*
 * Call before a statement that concerns our tables.  Returns NULL if that changes no stored
 * type, and adds no column that could pass for the time.  Otherwise it locks the tables, and
 * changes the statement into what core should run.
 */
extern CedRetype *ced_retype_begin(PlannedStmt *plan, const char *text);

/* Whether the statement's changes to this table's types are taken care of.  Accepts NULL. */
extern bool ced_retype_covers(const CedRetype *retype, Oid relid);

/* Call once the catalogs have changed, and before anything reads the tables. */
extern void ced_retype_rows(const CedRetype *retype);

/* Call at the very end of the statement. */
extern void ced_retype_end(const CedRetype *retype);

#endif
