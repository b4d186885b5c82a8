/*
 * scope.h
 *		Tells the utility statements that concern a ced_fdw table from all others.
 *
 * Nothing here takes a lock, checks a privilege or objects to a name, so the others run
 * as if the library were not loaded.  An answer may be out of date once a lock is granted.
 */
#ifndef CED_DDL_SCOPE_H
#define CED_DDL_SCOPE_H

#include "nodes/parsenodes.h"

/* InvalidOid if there is none of that name */
extern Oid ced_scope_relation(const RangeVar *name);
extern Oid ced_scope_type(List *name);

/* The ced_fdw tables among a relation and its descendants */
extern List *ced_scope_tables_below(Oid relid);

extern bool ced_scope_is_ours(const Node *statement);

#endif
