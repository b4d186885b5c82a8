/*
 * link.c
 *		This process's links, and the life of a call from request to reply.
 */
#include "postgres.h"

#include <math.h>

#include "access/xact.h"
#include "access/xlog.h"
#include "miscadmin.h"
#include "storage/ipc.h"

#include "link/link.h"
#include "link/pipeline.h"
#include "server/clock.h"
#include "server/settings.h"

static List *links = NIL;

static void
close_all(int code, Datum arg)
{
	ListCell *cell;

	foreach(cell, links)
		for (CedLink *lane = lfirst(cell); lane != NULL; lane = lane->next_lane)
			ced_connection_close(&lane->connection);
}

static CedLink *
new_link(const CedEndpoint *endpoint)
{
	CedLink *link = MemoryContextAllocZero(TopMemoryContext, sizeof(CedLink));

	link->endpoint = *endpoint;
	dlist_init(&link->queue);
	return link;
}

CedLink *
ced_link_get(Oid server, Oid owner)
{
	CedEndpoint *endpoint = ced_endpoint_find(server, owner);
	MemoryContext caller;
	CedLink *link = NULL;
	ListCell *cell;

	if (endpoint == NULL)
		return NULL;
	foreach(cell, links)
	{
		CedLink *known = lfirst(cell);

		if (memcmp(&known->endpoint.id, &endpoint->id, sizeof(CedLinkId)) == 0)
			link = known;
		else if (ced_endpoint_supersedes(endpoint, &known->endpoint))
			ced_link_hang_up(known);
	}
	if (link != NULL)
		return link;

	if (links == NIL)
		on_proc_exit(close_all, 0);
	caller = MemoryContextSwitchTo(TopMemoryContext);
	link = new_link(endpoint);
	link->endpoint.options = copyObject(endpoint->options);
	links = lappend(links, link);
	MemoryContextSwitchTo(caller);
	return link;
}

CedLink *
ced_link_next_lane(CedLink *link)
{
	if (link->next_lane == NULL)
		link->next_lane = new_link(&link->endpoint);
	return link->next_lane;
}

bool
ced_link_try_connecting(CedLink *link, bool *ready)
{
	CedConnection *connection = &link->connection;
	bool progress;
	bool failed = !connection->ready && !ced_pipeline_is_awaited(link) &&
				  ced_connection_advance(connection, &link->endpoint, &progress) != NULL;

	if (failed)
		ced_link_hang_up(link);
	*ready = connection->ready;
	return !failed;
}

void
ced_link_hang_up(CedLink *link)
{
	if (!ced_pipeline_is_awaited(link))
		ced_pipeline_close(link, NULL);
}

const CedLinkId *
ced_link_id(const CedLink *link)
{
	return &link->endpoint.id;
}

const CedEndpoint *
ced_link_endpoint(const CedLink *link)
{
	return &link->endpoint;
}

CedHealth
ced_link_own_health(const CedLink *link)
{
	CedHealth health = ced_health_get(&link->endpoint.id);

	if (link->own_silence.at > Max(health.last_success, health.last_failure) &&
		ced_cloud_timeout <= link->own_silence.timeout)
	{
		health.failures++;
		health.silent = true;
		health.last_failure = link->own_silence.at;
		strlcpy(health.last_error, link->own_silence.error, CED_ERROR_BYTES);
	}
	return health;
}

Ced__TableRef *
ced_link_table_ref(Oid relid, const char *path)
{
	Ced__TableRef *table = ced_message_new(&ced__table_ref__descriptor);

	table->cluster = GetSystemIdentifier();
	table->database = MyDatabaseId;
	table->relation = relid;
	table->path = pstrdup(path);
	return table;
}

/* A scan whose probe was answered must not pay for a silence that another has met since. */
static bool
may_lease(const CedLink *link, char error[CED_ERROR_BYTES])
{
	CedHealth health = ced_link_own_health(link);
	bool worth_waiting = ced_health_worth_waiting(&health);

	if (!worth_waiting)
		strlcpy(error, health.last_error, CED_ERROR_BYTES);
	return worth_waiting;
}

CedCall *
ced_link_send(CedLink *link, Ced__Request *request, uint32 fragment, bool bulky)
{
	static uint64 sequence = 0;
	MemoryContext caller = MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "ced call", ALLOCSET_DEFAULT_SIZES));
	CedCall *call = palloc0(sizeof(CedCall));
	StringInfoData sealed;

	call->link = link;
	call->context = CurrentMemoryContext;
	call->sent_at = ced_clock();
	call->on_reset = (MemoryContextCallback){.func = ced_pipeline_abandon, .arg = call};
	MemoryContextRegisterResetCallback(call->context, &call->on_reset);

	ced__call_id__init(&call->id);
	call->id.query = (uint64) GetCurrentStatementStartTimestamp();
	call->id.fragment = fragment;
	call->id.source = MyProcPid;
	call->id.sequence = ++sequence;
	request->call = &call->id;
	initStringInfo(&sealed);
	ced_message_seal(&sealed, &request->base);

	if ((size_t) sealed.len > CED_MAX_REQUEST_BYTES)
		strlcpy(call->error, "the request is too large for the link", CED_ERROR_BYTES);
	else if (request->body_case != CED__REQUEST__BODY_LEASE || may_lease(link, call->error))
	{
		call->pending = ced_pipeline_add(link, &sealed, bulky);
		call->pending->call = call;
		call->pending->id = call->id;
		ced_pipeline_pump(link);
	}
	pfree(sealed.data);
	MemoryContextSwitchTo(caller);
	return call;
}

void
ced_call_reject(CedCall *call, const char *reason)
{
	call->reply = NULL;
	ced_copy_printable(call->error, reason);
	ced_pipeline_fail(call->link, reason, false);
}

static void
open_reply(CedCall *call)
{
	const char *problem = NULL;
	double work;

	call->reply_bytes = PQgetlength(call->result, 0, 0);
	call->reply = ced_pipeline_parse_reply(call->result, &call->id, &problem);
	PQclear(call->result);
	call->result = NULL;
	if (call->reply == NULL)
	{
		ced_call_reject(call, problem);
		return;
	}

	work = call->reply->lease != NULL ? call->reply->lease->microseconds * 1e-6 : 0;

	/* A reply from before a failure is no sign of recovery. */
	if (call->sent_at > call->link->failed_at)
		ced_health_succeeded(&call->link->endpoint, call->reply, Max(call->round_trip - work, 0),
							 call->bandwidth);
	if (call->reply->status != CED__REPLY__STATUS__OK)
	{
		char *detail = palloc(CED_ERROR_BYTES);

		ced_copy_printable(detail, call->reply->detail);
		call->reply->detail = detail;
	}
}

bool
ced_call_wait(CedCall *call, double seconds)
{
	MemoryContext caller = MemoryContextSwitchTo(call->context);
	CedLink *link = call->link;
	double deadline = seconds > 0 ? ced_clock() + seconds : 0;

	while (call->pending != NULL)
	{
		double now;

		ced_pipeline_pump(link);
		if (call->pending == NULL || (now = ced_clock()) >= deadline)
			break;
		ced_connection_wait(&link->connection,
							Min(deadline, link->progress_at + ced_cloud_timeout * 1e-3) - now);
	}
	if (call->pending == NULL && call->result != NULL)
		open_reply(call);
	MemoryContextSwitchTo(caller);
	return call->pending == NULL;
}

CedCall *
ced_link_call(CedLink *link, Ced__Request *request)
{
	CedCall *call = ced_link_send(link, request, 0, true);

	ced_call_wait(call, INFINITY);

	/* The cloud's transaction may fail after its reply, and take back what that says. */
	if (call->error[0] != '\0')
		call->reply = NULL;
	return call;
}

const char *
ced_call_failure(const CedCall *call)
{
	if (call->reply == NULL)
		return call->error;
	return call->reply->status != CED__REPLY__STATUS__OK ? call->reply->detail : NULL;
}
