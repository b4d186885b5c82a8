/*
 * tls.c
 *		Chooses the sslmode by the addresses, and never by what a name looks like.
 */
#include "postgres.h"

#include <arpa/inet.h>

#include "commands/defrem.h"
#include "nodes/makefuncs.h"

#include "link/addresses.h"
#include "link/tls.h"

bool
ced_tls_is_local(const char *address)
{
	struct in_addr v4;
	struct in6_addr v6;

	if (inet_pton(AF_INET, address, &v4) == 1)
		return ntohl(v4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
	if (inet_pton(AF_INET6, address, &v6) == 1)
		return IN6_IS_ADDR_LOOPBACK(&v6) ||
			   (IN6_IS_ADDR_V4MAPPED(&v6) && v6.s6_addr[12] == IN_LOOPBACKNET);
	return address[0] == '\0';
}

/* What libpq takes from the server's environment, or has built in; "" for nothing. */
static const char *
libpq_default(const char *name)
{
	for (const PQconninfoOption *option = ced_libpq_defaults(); option->keyword != NULL; option++)
		if (strcmp(option->keyword, name) == 0 && option->val != NULL)
			return option->val;
	return "";
}

static const char *
effective_option(const List *options, const char *name)
{
	ListCell *cell;

	foreach(cell, options)
		if (strcmp(lfirst_node(DefElem, cell)->defname, name) == 0 &&
			defGetString(lfirst(cell))[0] != '\0')
			return defGetString(lfirst(cell));
	return libpq_default(name);
}

/* Splits one of libpq's parallel lists. */
static List *
effective_list(const List *options, const char *name)
{
	List *items = NIL;

	for (char *rest = pstrdup(effective_option(options, name)); rest != NULL;)
		items = lappend(items, strsep(&rest, ","));
	return items;
}

/* A list may have one item for all addresses. */
static const char *
item(const List *items, int n)
{
	return list_nth(items, Min(n, list_length(items) - 1));
}

/* A name that is left for libpq to look up may lead anywhere. */
static bool
is_local(const char *host, const char *hostaddr)
{
	if (hostaddr[0] != '\0')
		return ced_tls_is_local(hostaddr);
	return host[0] == '/' || host[0] == '@' || ced_tls_is_local(host);
}

/* The environment may ask for more than encryption, but not for less. */
static char *
mode_for_other_machines(const List *options)
{
	const char *mode = libpq_default("sslmode");

	/* libpq accepts no weaker mode with the system's authorities. */
	if (strcmp(effective_option(options, "sslrootcert"), "system") == 0)
		return "verify-full";
	return strncmp(mode, "verify-", strlen("verify-")) == 0 ? pstrdup(mode) : "require";
}

CedTlsPlan
ced_tls_plan(const CedEndpoint *endpoint, const List *addresses, MemoryContext context)
{
	CedTlsPlan plan = {.options = ced_addresses_apply(addresses, endpoint->options)};
	List *hosts = effective_list(plan.options, "host");
	List *hostaddrs = effective_list(plan.options, "hostaddr");
	List *ports = effective_list(plan.options, "port");
	List *run = NIL;

	if (ced_endpoint_option(endpoint, "sslmode") != NULL)
		return plan;

	plan.stays_local = is_local(item(hosts, 0), item(hostaddrs, 0));
	for (int n = 0; n < Max(list_length(hosts), list_length(hostaddrs)); n++)
	{
		MemoryContext caller = MemoryContextSwitchTo(context);
		CedAddress *address = ced_address_make(item(hosts, n), item(hostaddrs, n), item(ports, n));

		if (plan.later == NIL && is_local(item(hosts, n), item(hostaddrs, n)) == plan.stays_local)
			run = lappend(run, address);
		else
			plan.later = lappend(plan.later, address);
		MemoryContextSwitchTo(caller);
	}
	if (plan.later != NIL)
		plan.options = ced_addresses_apply(run, endpoint->options);
	if (!plan.stays_local)
		plan.options = lappend(
			plan.options,
			makeDefElem("sslmode", (Node *) makeString(mode_for_other_machines(plan.options)), -1));
	return plan;
}
