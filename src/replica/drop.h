/*
 * drop.h
 *		An archive outlives its table, and must then have all of its rows.
 */
#ifndef CED_DROP_H
#define CED_DROP_H

#include "catalog/objectaccess.h"

#include "server/utility.h"

/* DROP TABLE first sends the rows that are missing. */
extern void ced_drop_utility(const CedUtility *call);

/* Refuses to drop a table with such rows, whatever statement has led to it. */
extern void ced_drop_object_access(ObjectAccessType access, Oid class, Oid object, int column);

#endif
