/*
 * ddl.h
 *		What we do around DDL, for which foreign tables have no callbacks.
 */
#ifndef CED_DDL_H
#define CED_DDL_H

#include "catalog/objectaccess.h"

#include "server/utility.h"

extern void ced_ddl_utility(const CedUtility *utility);
extern void ced_ddl_object_access(ObjectAccessType access, Oid class, Oid object, int column,
								  void *arg);

#endif
