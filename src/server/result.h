/*
 * result.h
 *		Rows for the functions behind the views.
 */
#ifndef CED_RESULT_H
#define CED_RESULT_H

#include "catalog/pg_authid_d.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/acl.h"

/* After InitMaterializedSRF(). */
static inline void
ced_return_row(FunctionCallInfo fcinfo, Datum *values, bool *nulls)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;

	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

/* The rule of pg_stat_activity */
static inline bool
ced_may_watch(Oid role)
{
	return has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS) ||
		   has_privs_of_role(GetUserId(), role);
}

/* For whatever shows a value of a row, even its time */
static inline bool
ced_may_read_table(Oid relid)
{
	bool missing = false;

	return pg_class_aclcheck_ext(relid, GetUserId(), ACL_SELECT, &missing) == ACLCHECK_OK;
}

static inline bool
ced_may_watch_table(Oid relid)
{
	return has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS) || ced_may_read_table(relid);
}

#endif
