/*
 * functions.c
 *		ced.serve(), the one function that an edge calls, and ced.cached_segments().
 */
#include "postgres.h"

#include "access/detoast.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "cloud/admission.h"
#include "cloud/requests.h"
#include "server/result.h"
#include "server/trim.h"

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
			values[2] = Int64GetDatum((int64) strtou64(last_dir_separator(table) + 1, NULL, 10));
		}
		values[3] = PointerGetDatum(&file->id);
		values[4] = Int64GetDatum(file->size);
		values[5] = BoolGetDatum(file->whole);
		values[6] = DirectFunctionCall1(float8_timestamptz, Float8GetDatum(file->used_at));
		ced_return_row(fcinfo, values, nulls);
	}
	return (Datum) 0;
}
