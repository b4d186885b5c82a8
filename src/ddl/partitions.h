/*
 * partitions.h
 *		Takes ced_fdw partitions out of their table for the length of a statement.
 */
#ifndef CED_PARTITIONS_H
#define CED_PARTITIONS_H

#include "nodes/plannodes.h"

/* Detaches these tables, and runs an ALTER TABLE of their ancestor on each of them. */
extern List *ced_partitions_alter_apart(List *relids, const PlannedStmt *plan, const char *text);

/* Takes the result of that, once the ancestor has been altered too. */
extern void ced_partitions_attach(List *detached);

/* Keeps out, from the root down, the queries that would lock this partition among others. */
extern void ced_partitions_lock_ancestors(Oid relid);

#endif
