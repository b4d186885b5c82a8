/*
 * publication.h
 *		Keeps logical subscribers from missing our rows unawares, or getting our manifest.
 *
 * No change of a foreign table is ever sent, yet core publishes a partitioned table that has
 * one as a partition.  We refuse the step that would lead there.  A restore, and a publication
 * FOR ALL TABLES, are only warned while the database has no subscriber, and then get none.
 */
#ifndef CED_PUBLICATION_H
#define CED_PUBLICATION_H

#include "nodes/parsenodes.h"
#include "utils/rel.h"

/* Sees each statement after its analysis, and may change a subscriber's. */
extern void ced_publication_analyzed(Query *query);

/* Call when a publication has gained tables. */
extern void ced_publication_check(const char *name);

/* Call when these ced_fdw tables are new, or have new ancestors or a new schema. */
extern void ced_publication_check_tables(List *relids);

/* Call before a statement changes rows.  A slot may be from an earlier release, or made by hand. */
extern void ced_publication_check_write(Relation rel);

#endif
