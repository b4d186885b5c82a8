/*
 * admission.c
 *		Reads and writes ced.edge, where superusers need no row, and shares out connections.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_database.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "optimizer/cost.h"
#include "storage/procarray.h"
#include "utils/acl.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "cloud/admission.h"
#include "server/catalog.h"
#include "server/clock.h"

/* Position of the column in ced.edge */
#define EDGE_QUOTA 1

int64
ced_admission_quota(Oid role)
{
	int64 quota = superuser_arg(role) ? PG_INT64_MAX : CED_NOT_ADMITTED;
	CedCatalogScan scan;

	ced_catalog_begin(&scan, "edge", AccessShareLock, GetActiveSnapshot(), role, 0, NULL);
	if (ced_catalog_next(&scan))
		quota = scan.nulls[EDGE_QUOTA] ? PG_INT64_MAX : DatumGetInt64(scan.values[EDGE_QUOTA]);
	ced_catalog_end(&scan);
	return quota;
}

/* Fewer lanes, if they would take the connections past half of a limit.  -1 is no limit. */
static int
lanes_within(int lanes, int limit, int connections)
{
	return limit < 0 ? lanes : Min(lanes, 1 + Max(limit / 2 - connections, 0));
}

/* Each takes a processor.  They must not keep other sessions from getting a first connection. */
uint32
ced_admission_lanes(void)
{
	int lanes = Min(ced_cpu_count(), max_parallel_workers_per_gather + 1);
	Oid role = GetAuthenticatedUserId();
	HeapTuple tuple;

	if ((tuple = SearchSysCacheCopy1(AUTHOID, ObjectIdGetDatum(role))) != NULL)
		lanes = lanes_within(lanes, ((Form_pg_authid) GETSTRUCT(tuple))->rolconnlimit,
							 CountUserBackends(role));
	if ((tuple = SearchSysCacheCopy1(DATABASEOID, ObjectIdGetDatum(MyDatabaseId))) != NULL)
		lanes = lanes_within(lanes, ((Form_pg_database) GETSTRUCT(tuple))->datconnlimit,
							 CountDBConnections(MyDatabaseId));
	return lanes_within(lanes, MaxConnections, CountDBConnections(InvalidOid));
}

PG_FUNCTION_INFO_V1(ced_set_edge);

/* ced.set_edge(role, allowed, quota).  SQL would publish the change, or refuse a DELETE. */
Datum
ced_set_edge(PG_FUNCTION_ARGS)
{
	Datum values[] = {PG_GETARG_DATUM(0), PG_GETARG_DATUM(2)};
	bool nulls[] = {false, PG_ARGISNULL(2)};
	bool allowed = !PG_ARGISNULL(1) && PG_GETARG_BOOL(1);
	Oid table = ced_catalog_oid("edge", false);
	AclMode needed = allowed ? ACL_INSERT | ACL_UPDATE : ACL_DELETE;
	CedCatalogScan scan;

	if (pg_class_aclmask(table, GetUserId(), needed, ACLMASK_ALL) != needed)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, "edge");
	if (PG_ARGISNULL(0) && allowed)
		ereport(ERROR, errcode(ERRCODE_NOT_NULL_VIOLATION), errmsg("the role must not be null"));
	if (!PG_ARGISNULL(2) && PG_GETARG_INT64(2) < 0)
		ereport(ERROR, errcode(ERRCODE_CHECK_VIOLATION), errmsg("a quota must not be negative"));
	PreventCommandIfReadOnly(allowed ? "ced.allow_edge()" : "ced.revoke_edge()");

	ced_catalog_begin(&scan, "edge", ShareRowExclusiveLock, SnapshotSelf,
					  PG_ARGISNULL(0) ? InvalidOid : PG_GETARG_OID(0), 0, NULL);
	while (ced_catalog_next(&scan))
		ced_catalog_delete(&scan, GetCurrentCommandId(true));
	ced_catalog_end(&scan);
	if (allowed)
		ced_catalog_insert("edge", values, nulls, GetCurrentCommandId(true));
	CommandCounterIncrement();
	PG_RETURN_VOID();
}
