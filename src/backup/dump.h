/*
 * dump.h
 *		Carries rows through pg_dump, which skips those of foreign tables.
 *
 * The table ced.dump is always empty.  It is registered as configuration, with
 * a "filter" that appends the rows of ced.export().  On restore its trigger,
 * ced.import(), inserts the rows of each segment into their table.
 */
#ifndef CED_DUMP_H
#define CED_DUMP_H

#include "utils/rel.h"

/* The columns of ced.dump */
enum
{
	CED_DUMP_RELATION,
	CED_DUMP_ENCODING,
	CED_DUMP_COLUMNS, /* the names of the segment's; NULL for one to ignore */
	CED_DUMP_DATA,
	CED_DUMP_NATTS
};

extern void ced_dump_init(void);

/* Each raises an error if it would put rows into a dump a second time. */
extern void ced_dump_check_scan(Relation rel);
extern void ced_dump_check_export(void);

/* Locked, if the user owns it.  Warns and returns InvalidOid if there is none. */
extern Oid ced_dump_find_relation(Datum name);

/* Restores one row of ced.dump. */
extern void ced_dump_import_row(const Datum *values, const bool *nulls);

#endif
