/*
 * untrusted.h
 *		Parses the SQL in an archive's description, which must give its author no right here.
 *
 * These raise an error for anything but the one clause that is asked for, and for whatever could
 * run another role's code, change something, or read more than the row at hand.  Nothing has been
 * analysed or evaluated by then.  The search path must be that of ced_declaration_settings().
 */
#ifndef CED_UNTRUSTED_H
#define CED_UNTRUSTED_H

#include "nodes/parsenodes.h"

/* ColumnDefs */
extern List *ced_untrusted_columns(const char *text);
extern Constraint *ced_untrusted_constraint(const char *text);
extern PartitionSpec *ced_untrusted_partition_key(const char *text);
extern PartitionBoundSpec *ced_untrusted_bound(const char *text);

/* Which relation it reads is for the caller to check. */
extern void ced_untrusted_query(const char *text);

/* For the bodies of a query's functions */
extern void ced_untrusted_search_path(const char *text);

#endif
