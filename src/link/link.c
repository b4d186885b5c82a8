/*
 * link.c
 *		This process's links, and the life of a call from request to reply.
 *
 * Each request is one statement and one sync in a libpq pipeline, so a pooler may change
 * sessions between any two.  Whoever waits for a call also receives the replies ahead of it.
 */
#include "postgres.h"

#include <math.h>

#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_type_d.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "storage/ipc.h"

#include "link/connection.h"
#include "link/link.h"
#include "server/clock.h"
#include "server/settings.h"

/* A cloud that sends less than this within ced.cloud_timeout counts as silent. */
#define MIN_PROGRESS_BYTES 1024

/* Messages below this size measure the round trip; replies above it, the bandwidth. */
#define SMALL_MESSAGE_BYTES 4096
#define LARGE_MESSAGE_BYTES 32768

/* After a longer pause, there is no telling when a reply arrived. */
#define WATCHFUL_SECONDS 0.25

/* A call's place in the queue, which outlives an abandoned call. */
typedef struct Pending
{
	dlist_node node;
	CedCall *call; /* NULL once abandoned */
	Ced__CallId id;
	bool bulky;
	bool sent;
	bool answered;
	double work_seconds; /* that the cloud may need for it, besides ced.cloud_timeout */
	double alone_since;	 /* when it was sent, if nothing was ahead of it */
	int length;
	char request[FLEXIBLE_ARRAY_MEMBER];
} Pending;

/* A silence that was too short to count for the whole server */
typedef struct OwnSilence
{
	double at;
	int timeout;
	const char *error;
} OwnSilence;

struct CedLink
{
	CedEndpoint endpoint;
	CedLink *next_lane;
	CedConnection connection;
	dlist_head queue;
	bool may_be_stale; /* the connection has sat idle since it last worked */
	double progress_at;
	double pumped_at;
	double failed_at;
	OwnSilence own_silence;
	size_t received; /* since progress_at */
	size_t buffered; /* by libpq, since it last gave a result */

	/* Since the queue was last empty */
	double busy_since;
	size_t busy_bytes;
};

static List *links = NIL;

/* Ends a pending call, with "error" unless it has its result. */
static void
dequeue(Pending *pending, const char *error)
{
	CedCall *call = pending->call;

	Assert(call == NULL || call->pending == pending);
	if (call != NULL)
	{
		call->pending = NULL;
		if (call->result == NULL && call->error[0] == '\0')
			strlcpy(call->error, error, CED_ERROR_BYTES);
	}
	dlist_delete(&pending->node);
	pfree(pending);
}

/* Ends every call with the error. */
static void
close_queue(CedLink *link, const char *error)
{
	while (!dlist_is_empty(&link->queue))
		dequeue(dlist_head_element(Pending, node, &link->queue), error);
	ced_connection_close(&link->connection);
	link->buffered = 0;
}

static bool
is_awaited(CedLink *link)
{
	dlist_iter iter;

	dlist_foreach(iter, &link->queue)
		if (dlist_container(Pending, node, iter.cur)->call != NULL)
			return true;
	return false;
}

/* The cloud's words may be in any encoding, and have several lines. */
static void
copy_printable(char to[CED_ERROR_BYTES], const char *text)
{
	int length = 0;

	for (; *text != '\0' && *text != '\n' && length < CED_ERROR_BYTES - 1; text++)
		to[length++] = (char) (*text >= ' ' && *text <= '~' ? *text : '?');
	to[length] = '\0';
	if (length == 0)
		strlcpy(to, "the connection to the cloud failed", CED_ERROR_BYTES);
}

static void
break_off(CedLink *link, const char *error)
{
	CedCall *first =
		dlist_is_empty(&link->queue) ? NULL : dlist_head_element(Pending, node, &link->queue)->call;

	/* A reply whose end never came must fail too, or its caller would wait again for the next. */
	if (first != NULL)
	{
		PQclear(first->result);
		first->result = NULL;
	}
	close_queue(link, error);
	link->failed_at = ced_clock();
}

/* Ends every call, and counts against the link's health. */
static void
fail_link(CedLink *link, const char *reason, bool silent)
{
	char error[CED_ERROR_BYTES];

	copy_printable(error, reason);
	break_off(link, error);
	ced_health_failed(&link->endpoint, error, silent);
}

/* A connection that was kept may have died long ago, which says nothing about the cloud. */
static void
lose_connection(CedLink *link, const char *reason)
{
	dlist_mutable_iter iter;

	if (!link->may_be_stale)
	{
		/* A refusal that is slow to come is as costly as silence. */
		fail_link(link, reason,
				  !link->connection.ready &&
					  ced_clock() - link->progress_at >= ced_server_wide->cloud_timeout * 1e-3 / 2);
		return;
	}
	link->may_be_stale = false;
	link->buffered = 0;
	ced_connection_close(&link->connection);
	dlist_foreach_modify(iter, &link->queue)
	{
		Pending *pending = dlist_container(Pending, node, iter.cur);

		pending->sent = false;
		if (pending->call == NULL || pending->answered)
			dequeue(pending, "");
	}
}

static bool
send_queued(CedLink *link)
{
	static const Oid type = BYTEAOID;
	static const int binary = 1;
	PGconn *conn = link->connection.conn;
	dlist_iter iter;

	dlist_foreach(iter, &link->queue)
	{
		Pending *pending = dlist_container(Pending, node, iter.cur);
		const char *request = pending->request;

		if (pending->sent)
			continue;
		pending->sent = true;
		pending->alone_since = dlist_has_prev(&link->queue, iter.cur) ? 0 : ced_clock();
		if (pending->alone_since > 0)
		{
			link->busy_since = pending->alone_since;
			link->busy_bytes = 0;
		}
		if (!PQsendQueryParams(conn, "SELECT ced.serve($1)", 1, &type, &request, &pending->length,
							   &binary, binary) ||
			!PQpipelineSync(conn))
			return false;
	}
	return true;
}

static void
measure(CedLink *link, const Pending *pending, size_t bytes)
{
	double now = ced_clock();

	link->busy_bytes += bytes;
	if (pending->call == NULL || now - link->pumped_at > WATCHFUL_SECONDS)
		return;
	if (pending->alone_since > 0 && pending->length + bytes < SMALL_MESSAGE_BYTES)
		pending->call->round_trip = now - pending->alone_since;
	if (bytes > LARGE_MESSAGE_BYTES)
		pending->call->bandwidth = (double) link->busy_bytes / (now - link->busy_since);
}

/* An older cloud may have overlooked a part of the request, so whatever it says is a refusal. */
static Ced__Reply *
refusal_by_older_cloud(const Ced__Reply *reply)
{
	Ced__Reply *refusal = ced_message_new(&ced__reply__descriptor);
	CedRelease cloud = ced_reply_release(reply);

	refusal->level = reply->level;
	refusal->version = reply->version;
	refusal->status = CED__REPLY__STATUS__REFUSED;
	refusal->sqlstate = ERRCODE_FEATURE_NOT_SUPPORTED;
	refusal->detail =
		psprintf("the cloud has ced_fdw %s, and must be upgraded to " CED_VERSION, cloud.version);
	return refusal;
}

/* Parses into the current context, or returns NULL and says why. */
static Ced__Reply *
parse_reply(const PGresult *result, const Ced__CallId *wanted, const char **problem)
{
	size_t length = PQgetlength(result, 0, 0);
	const char *phrase = "is too large";
	Ced__Reply *reply = NULL;
	const Ced__CallId *id;

	if (length <= CED_MAX_REPLY_BYTES)
		reply =
			ced_message_open(&ced__reply__descriptor, PQgetvalue(result, 0, 0), length, &phrase);
	id = reply != NULL ? reply->call : NULL;
	if (id != NULL && id->query == wanted->query && id->fragment == wanted->fragment &&
		id->source == wanted->source && id->sequence == wanted->sequence)
		return reply->level >= CED_LEVEL ? reply : refusal_by_older_cloud(reply);
	*problem =
		psprintf("the cloud's reply %s", reply != NULL ? "belongs to another request" : phrase);
	return NULL;
}

/* A reply that nobody wants still shows whether the cloud is well again. */
static void
discard_result(CedLink *link, const Pending *pending, PGresult *result)
{
	MemoryContext caller = MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "ced discarded reply", ALLOCSET_SMALL_SIZES));
	const char *problem;

	PG_TRY();
	{
		const Ced__Reply *reply = NULL;

		if (PQgetlength(result, 0, 0) <= LARGE_MESSAGE_BYTES)
			reply = parse_reply(result, &pending->id, &problem);
		if (reply != NULL)
			ced_health_succeeded(&link->endpoint, reply, 0, 0);
	}
	PG_FINALLY();
	{
		PQclear(result);
	}
	PG_END_TRY();
	MemoryContextDelete(MemoryContextSwitchTo(caller));
}

/* Takes over "result", which answers the first call in the queue.  A refusal is no error. */
static void
take_result(CedLink *link, Pending *pending, PGresult *result)
{
	const char *sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);
	const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
	char error[CED_ERROR_BYTES];

	if (!pending->answered && PQresultStatus(result) == PGRES_TUPLES_OK && PQntuples(result) == 1 &&
		PQnfields(result) == 1)
	{
		pending->answered = true;

		/* A reply that nobody has waited for may have lain here for hours. */
		link->may_be_stale &= pending->call == NULL;
		link->buffered = 0;
		measure(link, pending, PQgetlength(result, 0, 0));
		if (pending->call != NULL)
			pending->call->result = result;
		else
			discard_result(link, pending, result);
		return;
	}

	copy_printable(error, message != NULL ? message : PQresultErrorMessage(result));
	pending->answered = false;
	if (pending->call != NULL && sqlstate != NULL && strlen(sqlstate) == 5)
		pending->call->sqlstate =
			MAKE_SQLSTATE(sqlstate[0], sqlstate[1], sqlstate[2], sqlstate[3], sqlstate[4]);
	PQclear(result);
	lose_connection(link, error);
}

/* Returns whether any call has ended. */
static bool
take_results(CedLink *link)
{
	bool any = false;
	int nulls = 0;

	while (link->connection.ready && !dlist_is_empty(&link->queue) &&
		   !PQisBusy(link->connection.conn))
	{
		Pending *pending = dlist_head_element(Pending, node, &link->queue);
		PGresult *result = PQgetResult(link->connection.conn);

		/* One NULL ends each statement's results. */
		nulls = result == NULL ? nulls + 1 : 0;
		if (nulls > 1)
			lose_connection(link, "the cloud broke the protocol");
		else if (result != NULL && PQresultStatus(result) != PGRES_PIPELINE_SYNC)
			take_result(link, pending, result);
		else if (result != NULL)
		{
			PQclear(result);
			dequeue(pending, "the cloud sent no reply");
			any = true;
		}
	}
	return any;
}

/* From when on the cloud's silence counts.  The queue is not empty. */
static double
silent_since(CedLink *link)
{
	const Pending *first = dlist_head_element(Pending, node, &link->queue);

	return link->progress_at + (first->sent && first->call != NULL ? first->work_seconds : 0);
}

static void
check_silence(CedLink *link, double now)
{
	CedConnection *connection = &link->connection;
	double silence = now - silent_since(link);
	bool overdue = silence >= ced_connection_timeout(connection, &link->endpoint);
	const char *error = "the cloud was silent for ced.cloud_timeout";

	if (overdue)
		error = "the cloud was silent for connect_timeout";
	else if (silence < ced_cloud_timeout * 1e-3)
		return;
	else if (connection->lookup != NULL)
		error = "the cloud's host name was not found within ced.cloud_timeout";

	/* A session that has less patience than the server speaks only for itself. */
	if (!overdue && ced_cloud_timeout < ced_server_wide->cloud_timeout)
	{
		break_off(link, error);
		link->own_silence = (OwnSilence){now, ced_cloud_timeout, error};
	}
	else if (ced_connection_fail_over(connection, &link->endpoint))
		link->progress_at = now;
	else
		fail_link(link, error, true);
}

/* Connects, sends and receives as far as that goes at once, and notices a silence. */
static void
pump(CedLink *link)
{
	CedConnection *connection = &link->connection;
	const char *problem = NULL;
	bool progress = false;
	size_t received = 0;
	double now;

	if (!connection->ready)
		problem = ced_connection_advance(connection, &link->endpoint, &progress);
	if (connection->ready &&
		!(send_queued(link) && ced_connection_exchange(connection, &received, &progress)))
		problem = PQerrorMessage(connection->conn);
	link->received += received;
	link->buffered += received;
	if (problem != NULL)
		lose_connection(link, problem);
	progress |= take_results(link);

	/* libpq would go on storing whatever a damaged length field promises. */
	if (link->buffered > CED_MAX_REPLY_BYTES)
		fail_link(link, "the cloud's reply is too large", false);

	link->pumped_at = now = ced_clock();
	if (progress || link->received >= MIN_PROGRESS_BYTES)
	{
		link->progress_at = now;
		link->received = 0;
	}
	else if (!dlist_is_empty(&link->queue))
		check_silence(link, now);
}

/* A CedCall's reset callback.  Runs during abort too, so it does not throw. */
static void
abandon_call(void *arg)
{
	CedCall *call = arg;
	bool bulky = false;
	dlist_iter iter;

	PQclear(call->result);
	if (call->pending != NULL)
	{
		call->pending->call = NULL;
		if (!call->pending->sent)
			dequeue(call->pending, NULL);
	}
	if (is_awaited(call->link))
		return;
	dlist_foreach(iter, &call->link->queue)
	{
		const Pending *pending = dlist_container(Pending, node, iter.cur);

		bulky |= pending->bulky && !pending->answered;
	}

	/* Nobody would read those replies, and the cloud would hang on to them. */
	if (bulky || call->link->connection.flushing)
		close_queue(call->link, NULL);
}

static Pending *
enqueue(CedLink *link, const StringInfoData *request, bool bulky)
{
	Pending *pending =
		MemoryContextAlloc(TopMemoryContext, offsetof(Pending, request) + request->len);

	*pending = (Pending){.bulky = bulky, .length = request->len};
	memcpy(pending->request, request->data, request->len);
	if (dlist_is_empty(&link->queue))
		link->progress_at = ced_clock();
	if (dlist_is_empty(&link->queue) ||
		dlist_head_element(Pending, node, &link->queue)->call == NULL)
		link->may_be_stale = link->connection.conn != NULL;
	dlist_push_tail(&link->queue, &pending->node);
	return pending;
}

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
	bool failed = !connection->ready && !is_awaited(link) &&
				  ced_connection_advance(connection, &link->endpoint, &progress) != NULL;

	if (failed)
		ced_link_hang_up(link);
	*ready = connection->ready;
	return !failed;
}

void
ced_link_hang_up(CedLink *link)
{
	if (!is_awaited(link))
		close_queue(link, NULL);
}

const char *
ced_link_user(const CedLink *link)
{
	return PQuser(link->connection.conn);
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
	call->on_reset = (MemoryContextCallback){.func = abandon_call, .arg = call};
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
		call->pending = enqueue(link, &sealed, bulky);
		call->pending->call = call;
		call->pending->id = call->id;
		pump(link);
	}
	pfree(sealed.data);
	MemoryContextSwitchTo(caller);
	return call;
}

void
ced_call_reject(CedCall *call, const char *reason)
{
	call->reply = NULL;
	copy_printable(call->error, reason);
	fail_link(call->link, reason, false);
}

static void
open_reply(CedCall *call)
{
	const char *problem = NULL;
	double work;

	Assert(call->pending == NULL && call->reply == NULL);
	call->reply_bytes = PQgetlength(call->result, 0, 0);
	call->reply = parse_reply(call->result, &call->id, &problem);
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

		copy_printable(detail, call->reply->detail);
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

		pump(link);
		if (call->pending == NULL || (now = ced_clock()) >= deadline)
			break;
		ced_connection_wait(&link->connection,
							Min(deadline, silent_since(link) + ced_cloud_timeout * 1e-3) - now);
	}
	if (call->pending == NULL && call->result != NULL)
		open_reply(call);
	MemoryContextSwitchTo(caller);
	return call->pending == NULL;
}

CedCall *
ced_call_finish(CedCall *call, double work_seconds)
{
	if (call->pending != NULL)
		call->pending->work_seconds = work_seconds;
	ced_call_wait(call, INFINITY);

	/* The cloud's transaction may fail after its reply, and take back what that says. */
	if (call->error[0] != '\0')
		call->reply = NULL;
	return call;
}

CedCall *
ced_link_call(CedLink *link, Ced__Request *request)
{
	return ced_call_finish(ced_link_send(link, request, 0, true), 0);
}

const char *
ced_call_failure(const CedCall *call)
{
	if (call->reply == NULL)
		return call->error;
	return call->reply->status != CED__REPLY__STATUS__OK ? call->reply->detail : NULL;
}
