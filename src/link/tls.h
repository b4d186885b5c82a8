/*
 * tls.h
 *		A link without the option "sslmode" requires TLS, unless it stays on this machine.
 *
 * libpq has one sslmode for all the addresses of a connection.  So a list that has both
 * local and other ones is tried in runs of one kind, each with a connection of its own.
 */
#ifndef CED_TLS_H
#define CED_TLS_H

#include "link/endpoint.h"

typedef struct CedTlsPlan
{
	List *options;	  /* for libpq: the first run of addresses, and its sslmode */
	List *later;	  /* the CedAddresses after that run */
	bool stays_local; /* the run is spared TLS because it is on this machine */
} CedTlsPlan;

/*
 * With NIL for "addresses", they are those that libpq would find in the options.  "later" is
 * in "context".
 */
extern CedTlsPlan ced_tls_plan(const CedEndpoint *endpoint, const List *addresses,
							   MemoryContext context);

/* Whether a numeric address is a loopback one.  An empty one stands for a Unix socket. */
extern bool ced_tls_is_local(const char *address);

#endif
