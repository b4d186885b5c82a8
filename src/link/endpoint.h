/*
 * endpoint.h
 *		Where a table's cloud is, and as whom to log in.
 */
#ifndef CED_ENDPOINT_H
#define CED_ENDPOINT_H

#include "libpq-fe.h"
#include "nodes/parsenodes.h"

/* Tells links apart.  Changing an option makes a new one. */
typedef struct CedLinkId
{
	Oid database;
	Oid server;
	Oid mapping;
	uint32 fingerprint;
} CedLinkId;

typedef struct CedEndpoint
{
	CedLinkId id;
	NameData server_name;
	List *options; /* DefElems for libpq */
	bool password_required;
} CedEndpoint;

/* The DefElems of a server that say where its cloud is. */
extern List *ced_endpoint_server_options(Oid server);

/* NULL if the server has no connection options, or "owner" no user mapping. */
extern CedEndpoint *ced_endpoint_find(Oid server, Oid owner);

/* Whether "owner" has a user mapping of its own, rather than the one for PUBLIC. */
extern bool ced_endpoint_is_own(Oid server, Oid owner);

/* Whether "old" was made from the same user mapping, when that or its server had other options. */
extern bool ced_endpoint_supersedes(const CedEndpoint *endpoint, const CedEndpoint *old);

/* NULL if it is not set. */
extern const char *ced_endpoint_option(const CedEndpoint *endpoint, const char *name);

/* All of libpq's options, with the values that it has built in or finds in the environment. */
extern const PQconninfoOption *ced_libpq_defaults(void);

/* The options that a user mapping or a server may have, as strings. */
extern List *ced_endpoint_option_names(bool mapping);

/* Raises an error if the value is wrong, or not for this user to set. */
extern void ced_endpoint_check_option(DefElem *option, bool mapping);

#endif
