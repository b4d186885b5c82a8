/*
 * sql.h
 *		Runs SQL that is made of quoted names and bound values.
 */
#ifndef CED_SQL_H
#define CED_SQL_H

#include "utils/snapshot.h"

/* Qualified and quoted. */
extern char *ced_quoted_relation(Oid relid);

/* Returns the number of rows.  Without a snapshot, it takes one as any statement does. */
extern uint64 ced_run_sql(const char *sql, int count, Oid *types, Datum *values, Snapshot snapshot);

static inline void
ced_run_command(const char *sql)
{
	ced_run_sql(sql, 0, NULL, NULL, NULL);
}

#endif
