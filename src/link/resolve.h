/*
 * resolve.h
 *		Looks up a server's host names without blocking, which libpq cannot do.
 */
#ifndef CED_RESOLVE_H
#define CED_RESOLVE_H

#include "link/endpoint.h"

typedef struct CedLookup CedLookup;

/* NULL if the endpoint names no host that needs looking up. */
extern CedLookup *ced_lookup_start(const CedEndpoint *endpoint);
extern bool ced_lookup_is_done(const CedLookup *lookup);

/*
 * For a lookup that is done, and frees it.  Returns a CedAddress for each
 * address, or NIL and the reason.
 */
extern List *ced_lookup_finish(CedLookup *lookup, const char **problem);

#endif
