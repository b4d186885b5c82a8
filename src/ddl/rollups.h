/*
 * rollups.h
 *		Keeps the table of a rollup in step with the view that has its query.
 */
#ifndef CED_ROLLUPS_H
#define CED_ROLLUPS_H

#include "utils/rel.h"

/* Refuses a dropped or retyped column, if it is one of a rollup's. */
extern void ced_rollups_check_column(Oid relid, const FormData_pg_attribute *before);
extern void ced_rollups_follow_owner(Relation rel);

/* Call with the table locked, before it is dropped. */
extern void ced_rollups_take_view_along(Oid relid);

/* Call around a utility statement.  They refuse what a rollup could not follow. */
extern void ced_rollups_before(const Node *statement);
extern void ced_rollups_after(const Node *statement);

/* Call around CREATE OR REPLACE VIEW, or any other statement: then the first returns NULL. */
typedef struct CedViewChange CedViewChange;
extern CedViewChange *ced_rollups_before_view(const Node *statement);
extern void ced_rollups_after_view(const CedViewChange *change);

#endif
