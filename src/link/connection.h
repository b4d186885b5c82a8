/*
 * connection.h
 *		A libpq connection that never blocks, from the name lookup on.
 */
#ifndef CED_CONNECTION_H
#define CED_CONNECTION_H

#include "link/addresses.h"
#include "link/resolve.h"

/* All zeros is closed. */
typedef struct CedConnection
{
	CedLookup *lookup; /* outlives a close, and serves the next attempt */
	PGconn *conn;
	CedTlsPlan plan;	   /* that "conn" follows */
	MemoryContext context; /* of that */
	PostgresPollingStatusType polling;
	bool ready;	   /* for requests, in pipeline mode */
	bool flushing; /* libpq holds bytes that the socket has not taken */
} CedConnection;

/*
 * Takes connecting as far as it goes at once.  Returns why it failed, or NULL;
 * sets "progress" if the cloud has shown a sign of life.
 */
extern const char *ced_connection_advance(CedConnection *connection, const CedEndpoint *endpoint,
										  bool *progress);

/* The seconds of silence that the option connect_timeout allows now; may be infinite. */
extern double ced_connection_timeout(const CedConnection *connection, const CedEndpoint *endpoint);

/*
 * Gives up the address being tried, and starts again with the others.  Returns false if
 * there is none, or no attempt is under way; the caller must then close the connection.
 */
extern bool ced_connection_fail_over(CedConnection *connection, const CedEndpoint *endpoint);

/*
 * For a ready connection: sends and receives what the socket allows.  Adds about
 * as many bytes as arrived to "received".  Returns false if the connection is lost.
 */
extern bool ced_connection_exchange(CedConnection *connection, size_t *received, bool *progress);

/* Sleeps until there may be news.  Raises an error if the query is cancelled. */
extern void ced_connection_wait(const CedConnection *connection, double seconds);

/* Cannot fail. */
extern void ced_connection_close(CedConnection *connection);

#endif
