/*
 * resolve.c
 *		Wraps glibc's getaddrinfo_a().
 *
 * Its threads block all signals and run no code of PostgreSQL's.  They cannot be
 * stopped, though, so a lookup's memory must stay until it is done.
 */
#include "postgres.h"

#include <arpa/inet.h>
#include <netdb.h>

#include "utils/memutils.h"
#include "utils/varlena.h"

#include "link/addresses.h"
#include "link/resolve.h"

struct CedLookup
{
	MemoryContext context;
	List *hosts;
	List *ports;
	struct gaicb *requests; /* by host; without a name for a socket directory */
};

static bool
is_socket_directory(const char *host)
{
	return host[0] == '/' || host[0] == '@' || host[0] == '\0';
}

static bool
needs_lookup(const char *host)
{
	struct in6_addr address;

	return !is_socket_directory(host) && inet_pton(AF_INET, host, &address) != 1 &&
		   inet_pton(AF_INET6, host, &address) != 1;
}

static List *
split_option(const CedEndpoint *endpoint, const char *name)
{
	const char *value = ced_endpoint_option(endpoint, name);
	List *items = NIL;

	if (value != NULL)
		(void) SplitGUCList(pstrdup(value), ',', &items);
	return items;
}

CedLookup *
ced_lookup_start(const CedEndpoint *endpoint)
{
	static const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
	bool needed = false;
	MemoryContext caller;
	CedLookup *lookup;
	ListCell *cell;

	foreach(cell, split_option(endpoint, "host"))
		needed |= needs_lookup(lfirst(cell));
	if (!needed || ced_endpoint_option(endpoint, "hostaddr") != NULL)
		return NULL;

	caller = MemoryContextSwitchTo(
		AllocSetContextCreate(TopMemoryContext, "ced lookup", ALLOCSET_SMALL_SIZES));
	lookup = palloc0(sizeof(CedLookup));
	lookup->context = CurrentMemoryContext;
	lookup->hosts = split_option(endpoint, "host");
	lookup->ports = split_option(endpoint, "port");
	lookup->requests = palloc0(list_length(lookup->hosts) * sizeof(struct gaicb));
	MemoryContextSwitchTo(caller);

	foreach(cell, lookup->hosts)
	{
		struct gaicb *request = &lookup->requests[foreach_current_index(cell)];

		if (is_socket_directory(lfirst(cell)))
			continue;
		*request = (struct gaicb){.ar_name = lfirst(cell), .ar_request = &hints};
		if (getaddrinfo_a(GAI_NOWAIT, &request, 1, NULL) != 0)
			request->ar_name = NULL;
	}
	return lookup;
}

bool
ced_lookup_is_done(const CedLookup *lookup)
{
	for (int i = 0; i < list_length(lookup->hosts); i++)
		if (lookup->requests[i].ar_name != NULL &&
			gai_error(&lookup->requests[i]) == EAI_INPROGRESS)
			return false;
	return true;
}

static CedAddress *
make_address(const CedLookup *lookup, int host, const char *hostaddr)
{
	int nports = list_length(lookup->ports);

	return ced_address_make(list_nth(lookup->hosts, host), hostaddr,
							nports > 0 ? list_nth(lookup->ports, Min(host, nports - 1)) : "");
}

List *
ced_lookup_finish(CedLookup *lookup, const char **problem)
{
	List *addresses = NIL;

	for (int i = 0; i < list_length(lookup->hosts); i++)
	{
		struct gaicb *request = &lookup->requests[i];
		const char *host = list_nth(lookup->hosts, i);
		int failure = request->ar_name != NULL ? gai_error(request) : EAI_AGAIN;
		char address[NI_MAXHOST];

		if (is_socket_directory(host))
			addresses = lappend(addresses, make_address(lookup, i, ""));
		else if (failure != 0)
			*problem = psprintf("could not translate host name \"%s\" to an address: %s", host,
								gai_strerror(failure));
		else
		{
			for (const struct addrinfo *found = request->ar_result; found; found = found->ai_next)
				if (getnameinfo(found->ai_addr, found->ai_addrlen, address, sizeof(address), NULL,
								0, NI_NUMERICHOST) == 0)
					addresses = lappend(addresses, make_address(lookup, i, address));
			freeaddrinfo(request->ar_result);
		}
	}
	MemoryContextDelete(lookup->context);
	return addresses;
}
