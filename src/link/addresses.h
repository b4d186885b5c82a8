/*
 * addresses.h
 *		The places at which libpq tries to reach a cloud, one after the other.
 *
 * A link without the option "sslmode" requires TLS, unless it stays on this machine.  libpq
 * has one sslmode for all the addresses of a connection.  So a list that has both local and
 * other ones is tried in runs of one kind, each with a connection of its own.
 */
#ifndef CED_ADDRESSES_H
#define CED_ADDRESSES_H

#include "link/endpoint.h"

typedef struct CedAddress CedAddress;

typedef struct CedTlsPlan
{
	List *options;	  /* for libpq: the first run of addresses, and its sslmode */
	List *run;		  /* those CedAddresses */
	List *later;	  /* and the ones after them */
	bool stays_local; /* the run is spared TLS because it is on this machine */
} CedTlsPlan;

/* Copies the strings.  An empty one stands for libpq's default. */
extern CedAddress *ced_address_make(const char *host, const char *hostaddr, const char *port);

/* Copies the addresses.  With NIL, they are those that libpq would find in the options. */
extern CedTlsPlan ced_tls_plan(const CedEndpoint *endpoint, const List *addresses);

/* Whether a numeric address is a loopback one.  An empty one stands for a Unix socket. */
extern bool ced_tls_is_local(const char *address);

/* The addresses of a connection, without the one that it is trying. */
extern List *ced_addresses_but_current(List *addresses, PGconn *conn);

#endif
