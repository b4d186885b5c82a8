/*
 * pipeline.c
 *		The queue of calls on each connection.
 *
 * Each request is one statement and one sync in a libpq pipeline, so an error
 * costs only its own call and a pooler may change sessions between any two.
 * Whoever waits for a call also receives the replies ahead of it.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "utils/memutils.h"

#include "link/pipeline.h"
#include "server/clock.h"
#include "server/settings.h"

/* A cloud that sends less than this within ced.cloud_timeout counts as silent. */
#define MIN_PROGRESS_BYTES 1024

/* Messages below this size measure the round trip; replies above it, the bandwidth. */
#define SMALL_MESSAGE_BYTES 4096
#define LARGE_MESSAGE_BYTES 32768

/* After a longer pause, there is no telling when a reply arrived. */
#define WATCHFUL_SECONDS 0.25

/* Ends a pending call, with "error" unless it has its result. */
static void
dequeue(Pending *pending, const char *error)
{
	CedCall *call = pending->call;

	if (call != NULL)
	{
		call->pending = NULL;
		if (call->result == NULL && call->error[0] == '\0')
			strlcpy(call->error, error, CED_ERROR_BYTES);
	}
	dlist_delete(&pending->node);
	pfree(pending);
}

void
ced_pipeline_close(CedLink *link, const char *error)
{
	while (!dlist_is_empty(&link->queue))
		dequeue(dlist_head_element(Pending, node, &link->queue), error);
	ced_connection_close(&link->connection);
	link->buffered = 0;
}

bool
ced_pipeline_is_awaited(CedLink *link)
{
	dlist_iter iter;

	dlist_foreach(iter, &link->queue)
		if (dlist_container(Pending, node, iter.cur)->call != NULL)
			return true;
	return false;
}

void
ced_copy_printable(char to[CED_ERROR_BYTES], const char *text)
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
	ced_pipeline_close(link, error);
	link->failed_at = ced_clock();
}

void
ced_pipeline_fail(CedLink *link, const char *reason, bool silent)
{
	char error[CED_ERROR_BYTES];

	ced_copy_printable(error, reason);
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
		ced_pipeline_fail(link, reason,
						  !link->connection.ready && ced_clock() - link->progress_at >=
														 ced_server_wide->cloud_timeout * 1e-3 / 2);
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

Ced__Reply *
ced_pipeline_parse_reply(const PGresult *result, const Ced__CallId *wanted, const char **problem)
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
			reply = ced_pipeline_parse_reply(result, &pending->id, &problem);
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

/*
 * Whether an error leaves the link fit for other requests: a data exception,
 * which the edge will meet for itself, a limit, or a full disk.
 */
static bool
concerns_request(const char *sqlstate)
{
	return sqlstate != NULL && (strncmp(sqlstate, "22", 2) == 0 ||
								strncmp(sqlstate, "54", 2) == 0 || strcmp(sqlstate, "53100") == 0);
}

/* Takes over "result", which answers the first call in the queue. */
static void
take_result(CedLink *link, Pending *pending, PGresult *result)
{
	const char *sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);
	const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
	char error[CED_ERROR_BYTES];
	bool first = !pending->answered;

	if (first && PQresultStatus(result) == PGRES_TUPLES_OK && PQntuples(result) == 1 &&
		PQnfields(result) == 1)
	{
		pending->answered = true;
		link->may_be_stale = false;
		link->buffered = 0;
		measure(link, pending, PQgetlength(result, 0, 0));
		if (pending->call != NULL)
			pending->call->result = result;
		else
			discard_result(link, pending, result);
		return;
	}

	ced_copy_printable(error, message != NULL ? message : PQresultErrorMessage(result));
	pending->answered = first && concerns_request(sqlstate);
	if (pending->call != NULL && sqlstate != NULL && strlen(sqlstate) == 5)
		pending->call->sqlstate =
			MAKE_SQLSTATE(sqlstate[0], sqlstate[1], sqlstate[2], sqlstate[3], sqlstate[4]);
	PQclear(result);
	if (!pending->answered)
		lose_connection(link, error);
	else if (pending->call != NULL)
		strlcpy(pending->call->error, error, CED_ERROR_BYTES);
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

static void
check_silence(CedLink *link, double now)
{
	CedConnection *connection = &link->connection;
	double silence = now - link->progress_at;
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
		ced_pipeline_fail(link, error, true);
}

void
ced_pipeline_pump(CedLink *link)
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
		ced_pipeline_fail(link, "the cloud's reply is too large", false);

	link->pumped_at = now = ced_clock();
	if (progress || link->received >= MIN_PROGRESS_BYTES)
	{
		link->progress_at = now;
		link->received = 0;
	}
	else if (!dlist_is_empty(&link->queue))
		check_silence(link, now);
}

void
ced_pipeline_abandon(void *arg)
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
	if (ced_pipeline_is_awaited(call->link))
		return;
	dlist_foreach(iter, &call->link->queue)
	{
		const Pending *pending = dlist_container(Pending, node, iter.cur);

		bulky |= pending->bulky && !pending->answered;
	}

	/* Nobody would read those replies, and the cloud would hang on to them. */
	if (bulky || call->link->connection.flushing)
		ced_pipeline_close(call->link, NULL);
}

Pending *
ced_pipeline_add(CedLink *link, const StringInfoData *request, bool bulky)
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
