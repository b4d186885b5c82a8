/*
 * admin.c
 *		The cloud's SQL functions for archives.
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "archive/admin.h"
#include "compat.h"
#include "server/result.h"
#include "store/description.h"

void
ced_archive_check_administrator(const char *command)
{
	if (pg_class_aclcheck(ced_catalog_oid("archive", false), GetUserId(), ACL_UPDATE) !=
		ACLCHECK_OK)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied to run %s", command));
	PreventCommandIfReadOnly(command);
}

PG_FUNCTION_INFO_V1(ced_set_archive_grant);
PG_FUNCTION_INFO_V1(ced_drop_archive);
PG_FUNCTION_INFO_V1(ced_list_archives);

/* ced.set_archive_grant(role, paths, allowed, quota) */
Datum
ced_set_archive_grant(PG_FUNCTION_ARGS)
{
	CedGrant grant;

	ced_archive_check_administrator("ced.allow_archive() or ced.revoke_archive()");
	if (PG_ARGISNULL(0) || PG_ARGISNULL(1))
		ereport(ERROR, errcode(ERRCODE_NOT_NULL_VIOLATION),
				errmsg("the role and the paths must not be null"));
	grant = (CedGrant){PG_GETARG_OID(0), text_to_cstring(PG_GETARG_TEXT_PP(1)),
					   PG_ARGISNULL(3) ? PG_INT64_MAX : PG_GETARG_INT64(3)};
	if (grant.quota < 0)
		ereport(ERROR, errcode(ERRCODE_CHECK_VIOLATION), errmsg("a quota must not be negative"));
	ced_path_check_pattern(grant.paths);
	ced_grant_set(grant, !PG_ARGISNULL(2) && PG_GETARG_BOOL(2));
	PG_RETURN_VOID();
}

CedArchive *
ced_archive_require(const char *path)
{
	CedArchive *archive;

	ced_archive_lock(path, true);
	if ((archive = ced_archive_find(path, SnapshotSelf)) == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("archive \"%s\" does not exist", path));
	return archive;
}

Datum
ced_drop_archive(PG_FUNCTION_ARGS)
{
	ced_archive_check_administrator("ced.drop_archive()");
	ced_archive_drop(ced_archive_require(text_to_cstring(PG_GETARG_TEXT_PP(0))));
	PG_RETURN_VOID();
}

static char *
column_list(const Ced__Description *description)
{
	StringInfoData list;

	initStringInfo(&list);
	for (size_t i = 0; description != NULL && i < description->n_columns; i++)
		appendStringInfo(&list, "%s%s %s", i > 0 ? ", " : "",
						 quote_identifier(description->columns[i]->name),
						 ced_description_type_name(description->columns[i]));
	return list.data;
}

Datum
ced_list_archives(PG_FUNCTION_ARGS)
{
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, ced_archives_matching(NULL, GetActiveSnapshot()))
	{
		const CedArchive *archive = lfirst(cell);
		bool nulls[8] = {[6] = archive->version.token == 0};
		Datum values[8] = {CStringGetTextDatum(archive->path),
						   ObjectIdGetDatum(archive->role),
						   Int64GetDatum(archive->rows),
						   Int64GetDatum(archive->segments),
						   Int64GetDatum(archive->bytes),
						   Int64GetDatum(archive->charged),
						   TimestampTzGetDatum(archive->as_of),
						   CStringGetTextDatum(column_list(ced_archive_description(archive)))};

		if (ced_may_watch(archive->role) || has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_DATA))
			ced_return_row(fcinfo, values, nulls);
	}
	return (Datum) 0;
}
