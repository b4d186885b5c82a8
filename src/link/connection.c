/*
 * connection.c
 *		Drives libpq's non-blocking interface.
 */
#include "postgres.h"

#include <math.h>
#include <poll.h>
#include <sys/ioctl.h>

#include "commands/defrem.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "storage/latch.h"
#include "utils/memutils.h"
#include "utils/wait_event.h"

#include "compat.h"
#include "link/connection.h"

/* A lookup cannot wake us, and TLS may hold bytes that the socket no longer shows. */
#define LOOKUP_POLL_MS 2
#define SOCKET_POLL_MS 100

/* Reads in one go, so that a flood cannot keep us from checking for a cancel */
#define MAX_READS 64

static void
ignore_notice(void *arg, const char *message)
{
}

static const char *
open_with(CedConnection *connection, const CedEndpoint *endpoint, const List *options)
{
	const char **keywords = palloc0((list_length(options) + 2) * sizeof(char *));
	const char **values = palloc0((list_length(options) + 2) * sizeof(char *));
	const char *password = ced_endpoint_option(endpoint, "password");
	ListCell *cell;

	if (endpoint->password_required && (password == NULL || password[0] == '\0'))
		return "the table's owner is not a superuser, so the user mapping needs a password";
	keywords[0] = "fallback_application_name";
	values[0] = "ced_fdw";
	foreach(cell, options)
	{
		keywords[foreach_current_index(cell) + 1] = lfirst_node(DefElem, cell)->defname;
		values[foreach_current_index(cell) + 1] = defGetString(lfirst(cell));
	}

	if (!AcquireExternalFD())
		return "too many files are open";
	connection->conn = PQconnectStartParams(keywords, values, false);
	if (connection->conn == NULL)
	{
		ReleaseExternalFD();
		return "out of memory";
	}
	PQsetNoticeProcessor(connection->conn, ignore_notice, NULL);
	connection->polling = PGRES_POLLING_WRITING;
	return PQstatus(connection->conn) == CONNECTION_BAD ? PQerrorMessage(connection->conn) : NULL;
}

/* Takes the place of any attempt under way, whose "later" the addresses may be. */
static const char *
start(CedConnection *connection, const CedEndpoint *endpoint, const List *addresses)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "ced addresses", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	CedTlsPlan plan = ced_tls_plan(endpoint, addresses);
	const char *problem;

	MemoryContextSwitchTo(caller);
	ced_connection_close(connection);
	MemoryContextSetParent(context, TopMemoryContext);
	connection->context = context;
	connection->plan = plan;
	problem = open_with(connection, endpoint, plan.options);
	return problem != NULL && plan.later != NIL ? start(connection, endpoint, plan.later) : problem;
}

static const char *
look_up_and_start(CedConnection *connection, const CedEndpoint *endpoint, bool *progress)
{
	const char *problem = "the host has no address";
	CedLookup *lookup;
	List *addresses;

	if (connection->lookup == NULL)
		connection->lookup = ced_lookup_start(endpoint);
	lookup = connection->lookup;
	if (lookup == NULL)
		return start(connection, endpoint, NIL);
	if (!ced_lookup_is_done(lookup))
		return NULL;
	connection->lookup = NULL;
	addresses = ced_lookup_finish(lookup, &problem);
	*progress |= addresses != NIL;
	return addresses != NIL ? start(connection, endpoint, addresses) : problem;
}

static bool
socket_allows(const CedConnection *connection, short events)
{
	struct pollfd socket = {.fd = PQsocket(connection->conn), .events = events};

	return poll(&socket, 1, 0) > 0;
}

/* libpq says only in words that TLS was the obstacle, and not that it was our choice. */
static const char *
explain_failure(const CedConnection *connection, const CedEndpoint *endpoint)
{
	const char *message = PQerrorMessage(connection->conn);

	if (!connection->plan.stays_local && ced_endpoint_option(endpoint, "sslmode") == NULL &&
		strstr(message, "does not support SSL") != NULL)
		return "the cloud does not support SSL, which a link to another machine requires: "
			   "turn \"ssl\" on there, or allow plain text with the server option sslmode 'disable'";
	return message;
}

const char *
ced_connection_advance(CedConnection *connection, const CedEndpoint *endpoint, bool *progress)
{
	const char *problem =
		connection->conn == NULL ? look_up_and_start(connection, endpoint, progress) : NULL;

	if (problem != NULL || connection->conn == NULL)
		return problem;
	while (connection->polling != PGRES_POLLING_OK)
	{
		bool reading = connection->polling == PGRES_POLLING_READING;

		if (!socket_allows(connection, reading ? POLLIN : POLLOUT))
			return NULL;

		/* libpq has the last word on the address, and has sent nothing to a new one yet. */
		if (connection->plan.stays_local && !ced_tls_is_local(PQhostaddr(connection->conn)))
			return "the environment leads the link to another machine, so its server needs the option \"sslmode\"";
		*progress = true;
		connection->polling = PQconnectPoll(connection->conn);
		if (connection->polling != PGRES_POLLING_FAILED)
			continue;
		if (connection->plan.later == NIL)
			return explain_failure(connection, endpoint);
		if ((problem = start(connection, endpoint, connection->plan.later)) != NULL)
			return problem;
	}

	/* Otherwise the owner would be borrowing this server's own identity. */
	if (endpoint->password_required && !PQconnectionUsedPassword(connection->conn))
		return "the table's owner is not a superuser, so the cloud must ask for a password";
	if (PQsetnonblocking(connection->conn, true) != 0 || !PQenterPipelineMode(connection->conn))
		return PQerrorMessage(connection->conn);
	connection->ready = true;
	return NULL;
}

/* libpq heeds the option only when it may block. */
double
ced_connection_timeout(const CedConnection *connection, const CedEndpoint *endpoint)
{
	const char *option;
	long seconds;

	if (connection->conn == NULL || connection->ready)
		return INFINITY;
	option = ced_endpoint_option(endpoint, "connect_timeout");
	seconds = option != NULL ? strtol(option, NULL, 10) : 0;
	return seconds > 0 ? (double) seconds : INFINITY;
}

bool
ced_connection_fail_over(CedConnection *connection, const CedEndpoint *endpoint)
{
	List *others;

	if (connection->conn == NULL || connection->ready)
		return false;
	others = list_concat(ced_addresses_but_current(connection->plan.run, connection->conn),
						 connection->plan.later);
	return others != NIL && start(connection, endpoint, others) == NULL;
}

static size_t
bytes_waiting(const CedConnection *connection)
{
	int count = 0;

	(void) ioctl(PQsocket(connection->conn), FIONREAD, &count);
	return count;
}

bool
ced_connection_exchange(CedConnection *connection, size_t *received, bool *progress)
{
	size_t waiting = bytes_waiting(connection);
	int unsent;

	*progress |= connection->flushing && socket_allows(connection, POLLOUT);
	unsent = PQflush(connection->conn);
	connection->flushing = unsent > 0;
	for (int i = 0; unsent >= 0 && i < MAX_READS; i++)
	{
		*received += waiting;
		if (!PQconsumeInput(connection->conn))
			return false;

		/* A whole result must be taken before an end of file that follows it is seen. */
		if (waiting == 0 || !PQisBusy(connection->conn))
			break;
		waiting = bytes_waiting(connection);
	}
	return unsent >= 0;
}

void
ced_connection_wait(const CedConnection *connection, double seconds)
{
	long milliseconds = (long) ceil(Max(Min(seconds * 1e3, SOCKET_POLL_MS), 0));
	int events = WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH;

	if (connection->conn == NULL)
		milliseconds = Min(milliseconds, LOOKUP_POLL_MS);
	else if (connection->ready)
		events |= WL_SOCKET_READABLE | (connection->flushing ? WL_SOCKET_WRITEABLE : 0);
	else
		events |=
			connection->polling == PGRES_POLLING_READING ? WL_SOCKET_READABLE : WL_SOCKET_WRITEABLE;
	(void) WaitLatchOrSocket(MyLatch, events, PQsocket(connection->conn), milliseconds,
							 ced_wait_event("CedCloud"));
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
}

void
ced_connection_close(CedConnection *connection)
{
	if (connection->conn != NULL)
	{
		/*
		 * Between two replies PgBouncer 1.18 takes its server for idle, and would give
		 * the replies that are still due to its next client.  Any message prevents that.
		 */
		if (connection->ready && PQtransactionStatus(connection->conn) == PQTRANS_ACTIVE)
			(void) PQsendFlushRequest(connection->conn);
		PQfinish(connection->conn);
		ReleaseExternalFD();
	}
	if (connection->context != NULL)
		MemoryContextDelete(connection->context);
	*connection = (CedConnection){.lookup = connection->lookup};
}
