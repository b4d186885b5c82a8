/*
 * serve.c
 *		Opens a request, hands it to its kind's code, and seals the reply.
 *
 * Nothing is kept from one request to the next but the cached files.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "cloud/requests.h"
#include "link/release.h"

void (*ced_serve_archived)(CedRequest *request);

bool
ced_understands(CedRequest *request, const ProtobufCMessage *message)
{
	const char *unknown = ced_message_find_unknown(message);

	if (unknown != NULL)
		ced_refuse(request, psprintf("the cloud has ced_fdw " CED_VERSION
									 ", and does not know a part of the %s",
									 unknown));
	return unknown == NULL;
}

static void
dispatch(CedRequest *request)
{
	uint32 level = request->message->level;

	/* Messages grow by adding, but both tiers of a scan must have the same engine. */
	if (level > CED_LEVEL ||
		(level < CED_LEVEL && request->message->body_case == CED__REQUEST__BODY_LEASE))
	{
		ced_refuse(request, psprintf("the cloud has ced_fdw " CED_VERSION
									 ", which is too %s for the request",
									 level > CED_LEVEL ? "old" : "new"));
		return;
	}
	if (request->message->body_case != CED__REQUEST__BODY__NOT_SET &&
		!ced_understands(request, &request->message->base))
		return;
	if (request->message->table->archived && ced_serve_archived != NULL)
	{
		ced_serve_archived(request);
		return;
	}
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

void
ced_serve_request(const char *bytes, size_t length, StringInfo out)
{
	const char *problem = NULL;
	Ced__Reply reply = CED__REPLY__INIT;
	const Ced__Request *message =
		ced_message_open(&ced__request__descriptor, bytes, length, &problem);

	if (message == NULL || message->call == NULL || message->table == NULL)
		ereport(
			ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
			errmsg("the edge's request %s", message == NULL ? problem : "has no call id or table"));
	reply.call = message->call;
	reply.level = CED_LEVEL;
	reply.version = CED_VERSION;
	dispatch(&(CedRequest){.message = message,
						   .directory = ced_cache_table_directory(message->table),
						   .reply = &reply});
	reply.clock = GetCurrentTimestamp();
	ced_message_seal(out, &reply.base);
}
