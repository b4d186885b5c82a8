/*
 * drop.h
 *		DROP TABLE and DROP FOREIGN TABLE, when they name a ced_fdw table.
 *
 * Core drops one kind of relation in a statement, and two statements would stumble over
 * dependencies between the kinds.  So we drop the tables of DROP TABLE ourselves, and
 * leave to core the names for which it has an error or a notice.
 */
#ifndef CED_DROP_H
#define CED_DROP_H

#include "catalog/dependency.h"
#include "nodes/parsenodes.h"

/*
 * Checks privileges and takes the locks.  Returns the tables that it has taken out of the
 * statement, for the caller to delete once core has run the rest; NULL for a DROP of other objects.
 */
extern ObjectAddresses *ced_drop_begin(DropStmt *drop);

#endif
