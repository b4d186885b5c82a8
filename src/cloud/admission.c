/*
 * admission.c
 *		Reads ced.edge.  Superusers need no row there.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/snapmgr.h"

#include "cloud/admission.h"
#include "server/catalog.h"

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
