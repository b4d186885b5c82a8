/*
 * serve.c
 *		ced.serve(), the one function that an edge calls.
 *
 * Nothing is kept from one request to the next but the cached files.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "utils/snapmgr.h"

#include "catalog.h"
#include "cloud/requests.h"

/* Position of the column in ced.edge */
#define EDGE_QUOTA 1

/* Returns the current user's quota, or -1. */
static int64
admit(void)
{
	CedCatalogScan scan;
	int64 quota = -1;
	bool allowed;

	ced_catalog_begin(&scan, "edge", AccessShareLock, GetActiveSnapshot(), GetUserId(), 0, NULL);
	allowed = ced_catalog_next(&scan);
	if (allowed && !scan.nulls[EDGE_QUOTA])
		quota = DatumGetInt64(scan.values[EDGE_QUOTA]);
	ced_catalog_end(&scan);
	if (!allowed && !superuser())
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("role \"%s\" has not been admitted with ced.allow_edge()",
					   GetUserNameFromId(GetUserId(), false)));
	return quota;
}

static Ced__Request *
open_request(Datum argument)
{
	const char *problem = "has no pipe or table";
	Ced__Request *request;
	bytea *bytes;

	if (toast_raw_datum_size(argument) > CED_MAX_REQUEST_BYTES + VARHDRSZ)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("the edge's request is larger than %zu bytes", CED_MAX_REQUEST_BYTES));
	bytes = DatumGetByteaPP(argument);
	request = ced_message_open(&ced__request__descriptor, VARDATA_ANY(bytes),
							   VARSIZE_ANY_EXHDR(bytes), &problem);
	if (request == NULL || request->pipe == NULL || request->table == NULL)
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg("the edge's request %s", problem));
	return request;
}

static void
dispatch(CedRequest *request)
{
	switch (request->message->body_case)
	{
		case CED__REQUEST__BODY_PROBE:
			ced_serve_probe(request);
			break;
		case CED__REQUEST__BODY_LEASE:
			ced_serve_lease(request);
			break;
		case CED__REQUEST__BODY_UPLOAD:
			ced_serve_upload(request);
			break;
		case CED__REQUEST__BODY_INVENTORY:
			ced_serve_inventory(request);
			break;
		case CED__REQUEST__BODY_DOWNLOAD:
			ced_serve_download(request);
			break;
		default:
			ced_refuse(request, "the cloud does not know this kind of request");
	}
}

PG_FUNCTION_INFO_V1(ced_serve);

Datum
ced_serve(PG_FUNCTION_ARGS)
{
	Ced__Reply reply = CED__REPLY__INIT;
	CedRequest request = {.quota = admit(), .reply = &reply};
	StringInfoData out;

	request.message = open_request(PG_GETARG_DATUM(0));
	request.directory = ced_cache_table_directory(request.message->table);
	reply.pipe = request.message->pipe;
	dispatch(&request);

	initStringInfo(&out);
	appendStringInfoSpaces(&out, VARHDRSZ);
	ced_message_seal(&out, &reply.base);
	SET_VARSIZE(out.data, out.len);
	PG_RETURN_BYTEA_P(out.data);
}
