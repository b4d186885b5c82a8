/*
 * dump_rollups.h
 *		Takes a rollup through a dump, in the parameters of its table.
 */
#ifndef CED_DUMP_ROLLUPS_H
#define CED_DUMP_ROLLUPS_H

#include "nodes/pg_list.h"

/* SQL for each rollup's "relid", the relations that it "needs" and, if wanted, its "parameters". */
extern char *ced_dump_rollups_query(bool with_parameters);

extern bool ced_dump_is_rollup_parameter(const char *name);

/* Makes a new table the rollup that its parameters, DefElems, describe. */
extern void ced_dump_rollup_attach(Oid relid, List *parameters);

/* Call before a restore drops a table, or adds rows to one.  It may be any relation, or none. */
extern void ced_dump_rollup_detach(Oid relid);

/* Returns whether the rows may be a rollup's or its source's. */
extern bool ced_dump_rollups_load(Oid relid);

#endif
