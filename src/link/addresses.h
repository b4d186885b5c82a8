/*
 * addresses.h
 *		The places at which libpq tries to reach a cloud, one after the other.
 */
#ifndef CED_ADDRESSES_H
#define CED_ADDRESSES_H

#include "libpq-fe.h"
#include "nodes/pg_list.h"

typedef struct CedAddress CedAddress;

/* Copies the strings.  An empty one stands for libpq's default. */
extern CedAddress *ced_address_make(const char *host, const char *hostaddr, const char *port);

/* A copy of a list of libpq's options that leads to these addresses, if there are any. */
extern List *ced_addresses_apply(const List *addresses, const List *options);

/* The addresses of a connection, without the one that it is trying. */
extern List *ced_addresses_but_current(PGconn *conn);

#endif
