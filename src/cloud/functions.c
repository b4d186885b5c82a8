/*
 * functions.c
 *		The cloud's SQL functions: ced.serve(), the one that an edge calls, and the administrator's.
 */
#include "postgres.h"

#include <unistd.h>

#include "access/detoast.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "cloud/admission.h"
#include "cloud/cache.h"
#include "cloud/commit.h"
#include "cloud/request.h"
#include "compat.h"
#include "fleet/history.h"
#include "server/background.h"
#include "server/result.h"
#include "server/trim.h"
#include "store/description.h"

PG_FUNCTION_INFO_V1(ced_serve);

Datum
ced_serve(PG_FUNCTION_ARGS)
{
	const bytea *request;
	StringInfoData out;

	if (ced_admission_quota(GetUserId()) == CED_NOT_ADMITTED)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("role \"%s\" has not been admitted with ced.allow_edge()",
					   GetUserNameFromId(GetUserId(), false)));
	if (toast_raw_datum_size(PG_GETARG_DATUM(0)) > CED_MAX_REQUEST_BYTES + VARHDRSZ)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("the edge's request is larger than %zu bytes", CED_MAX_REQUEST_BYTES));
	request = PG_GETARG_BYTEA_PP(0);
	ced_trim_at_commit();

	initStringInfo(&out);
	appendStringInfoSpaces(&out, VARHDRSZ);
	ced_serve_request(VARDATA_ANY(request), VARSIZE_ANY_EXHDR(request), &out);
	SET_VARSIZE(out.data, out.len);
	PG_RETURN_BYTEA_P(out.data);
}

/* The edge's database may have another encoding. */
static Datum
path_datum(char *path)
{
	if (!pg_verifymbstr(path, (int) strlen(path), true))
		for (char *at = path; *at != '\0'; at++)
			if (IS_HIGHBIT_SET(*at))
				*at = '?';
	return CStringGetTextDatum(path);
}

PG_FUNCTION_INFO_V1(ced_cached_segments);

Datum
ced_cached_segments(PG_FUNCTION_ARGS)
{
	const char *table = NULL;
	Datum values[7];
	bool nulls[7] = {false};
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, ced_cache_list_all())
	{
		const CedCachedFile *file = lfirst(cell);

		if (file->database != MyDatabaseId || !ced_may_watch(file->role))
			continue;
		if (file->table != table)
		{
			char *path = ced_cache_registered_path(file->table);

			table = file->table;
			nulls[0] = path == NULL;
			values[0] = path != NULL ? path_datum(path) : 0;
			values[1] = ObjectIdGetDatum(file->role);
			values[2] = Int64GetDatum((int64) ced_cache_table_of(table).cluster);
		}
		values[3] = PointerGetDatum(&file->id);
		values[4] = Int64GetDatum(file->size);
		values[5] = BoolGetDatum(file->whole);
		values[6] = DirectFunctionCall1(float8_timestamptz, Float8GetDatum(file->used_at));
		ced_return_row(fcinfo, values, nulls);
	}
	return (Datum) 0;
}

PG_FUNCTION_INFO_V1(ced_set_archive_grant);
PG_FUNCTION_INFO_V1(ced_drop_archive);
PG_FUNCTION_INFO_V1(ced_purge_history);
PG_FUNCTION_INFO_V1(ced_list_archives);

static const Interval *
parse_history(const char *text)
{
	const Interval *history;

	if (pg_strcasecmp(text, "forever") == 0)
		return NULL;
	history = DatumGetIntervalP(
		DirectFunctionCall3(interval_in, CStringGetDatum(text), InvalidOid, Int32GetDatum(-1)));

	/* A bare number would mean seconds. */
	if (history->month < 0 || history->day < 0 || history->time < 0 ||
		(history->time > 0 && strspn(text, "0123456789+. \t") == strlen(text)))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid length of history: \"%s\"", text),
				errhint("Give an interval with its unit, such as '90 days', or 'forever'."));
	return history;
}

/* Whoever only changes a quota must not end a history. */
static const Interval *
present_history(const CedGrant *grant)
{
	static const Interval standard = {.day = CED_DEFAULT_HISTORY_DAYS};
	ListCell *cell;

	foreach(cell, ced_grants_of(grant->role))
		if (strcmp(((CedGrant *) lfirst(cell))->paths, grant->paths) == 0)
			return ((CedGrant *) lfirst(cell))->history;
	return &standard;
}

/* ced.set_archive_grant(role, paths, allowed, quota, history) */
Datum
ced_set_archive_grant(PG_FUNCTION_ARGS)
{
	CedGrant grant;

	ced_archive_check_administrator("ced.allow_archive() or ced.revoke_archive()");
	if (PG_ARGISNULL(0) || PG_ARGISNULL(1))
		ereport(ERROR, errcode(ERRCODE_NOT_NULL_VIOLATION),
				errmsg("the role and the paths must not be null"));
	grant = (CedGrant){PG_GETARG_OID(0), text_to_cstring(PG_GETARG_TEXT_PP(1)),
					   PG_ARGISNULL(3) ? PG_INT64_MAX : PG_GETARG_INT64(3), NULL};
	grant.history = PG_ARGISNULL(4) ? present_history(&grant)
									: parse_history(text_to_cstring(PG_GETARG_TEXT_PP(4)));
	if (grant.quota < 0)
		ereport(ERROR, errcode(ERRCODE_CHECK_VIOLATION), errmsg("a quota must not be negative"));
	ced_path_check_pattern(grant.paths);
	ced_grant_set(grant, !PG_ARGISNULL(2) && PG_GETARG_BOOL(2));
	ced_background_request_at_end(CED_TASK_MAINTAIN);
	PG_RETURN_VOID();
}

Datum
ced_drop_archive(PG_FUNCTION_ARGS)
{
	const CedArchive *archive;

	ced_archive_check_administrator("ced.drop_archive()");
	archive = ced_archive_require(text_to_cstring(PG_GETARG_TEXT_PP(0)));
	ced_archive_drop(archive);
	if (access(ced_archive_uploads(archive), F_OK) == 0)
		(void) rmtree(ced_archive_uploads(archive), true);
	PG_RETURN_VOID();
}

/* ced.purge_history(path, until) */
Datum
ced_purge_history(PG_FUNCTION_ARGS)
{
	CedArchive *archive;
	int64 charged;

	ced_archive_check_administrator("ced.purge_history()");
	archive = ced_archive_require(text_to_cstring(PG_GETARG_TEXT_PP(0)));
	charged = archive->charged;
	ced_history_purge(archive, PG_GETARG_TIMESTAMPTZ(1));
	ced_archive_write(archive);
	PG_RETURN_INT64(charged - archive->charged);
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
	List *grants = ced_grants_of(CED_EVERY_OWNER);
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, ced_archives_matching(NULL, GetActiveSnapshot()))
	{
		const CedArchive *archive = lfirst(cell);
		const Interval *history = ced_history_length(archive, grants);
		bool nulls[11] = {[6] = archive->as_of == 0,
						  [8] = history == NULL,
						  [10] = archive->last_mark <= archive->lost_mark};
		Datum values[11] = {CStringGetTextDatum(archive->path),
							ObjectIdGetDatum(archive->role),
							Int64GetDatum(archive->rows),
							Int64GetDatum(archive->segments),
							Int64GetDatum(archive->bytes),
							Int64GetDatum(archive->charged),
							TimestampTzGetDatum(archive->as_of),
							CStringGetTextDatum(column_list(ced_archive_description(archive))),
							PointerGetDatum(history),
							Int64GetDatum(archive->kept),
							TimestampTzGetDatum(Max(archive->first_mark - 1, archive->lost_mark))};

		if (ced_may_watch(archive->role) || has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_DATA))
			ced_return_row(fcinfo, values, nulls);
	}
	return (Datum) 0;
}
