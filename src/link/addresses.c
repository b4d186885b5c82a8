/*
 * addresses.c
 *		Converts between addresses and libpq's three parallel lists, and chooses their sslmode.
 *
 * That goes by the addresses, and never by what a name looks like.
 */
#include "postgres.h"

#include <arpa/inet.h>

#include "commands/defrem.h"
#include "lib/stringinfo.h"
#include "nodes/makefuncs.h"

#include "link/addresses.h"

enum
{
	HOST,
	HOSTADDR,
	PORT,
	FIELDS
};

static char *const keywords[FIELDS] = {"host", "hostaddr", "port"};

struct CedAddress
{
	char *fields[FIELDS];
};

CedAddress *
ced_address_make(const char *host, const char *hostaddr, const char *port)
{
	CedAddress *address = palloc(sizeof(CedAddress));

	*address = (CedAddress){{pstrdup(host), pstrdup(hostaddr), pstrdup(port)}};
	return address;
}

static bool
is_keyword(const char *name)
{
	for (int i = 0; i < FIELDS; i++)
		if (strcmp(name, keywords[i]) == 0)
			return true;
	return false;
}

/* A copy of the options that leads to these addresses, if there are any. */
static List *
apply_addresses(const List *addresses, const List *options)
{
	List *result = NIL;
	ListCell *cell;

	foreach(cell, options)
		if (addresses == NIL || !is_keyword(lfirst_node(DefElem, cell)->defname))
			result = lappend(result, lfirst(cell));
	for (int i = 0; i < FIELDS && addresses != NIL; i++)
	{
		StringInfoData list;

		initStringInfo(&list);
		foreach(cell, addresses)
			appendStringInfo(&list, ",%s", ((CedAddress *) lfirst(cell))->fields[i]);
		result = lappend(result, makeDefElem(keywords[i], (Node *) makeString(list.data + 1), -1));
	}
	return result;
}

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

/* A list may have one item for all addresses. */
static List *
list_addresses(const List *options)
{
	List *items[FIELDS] = {NIL};
	List *addresses = NIL;

	for (int i = 0; i < FIELDS; i++)
		for (char *rest = pstrdup(effective_option(options, keywords[i])); rest != NULL;)
			items[i] = lappend(items[i], strsep(&rest, ","));
	for (int n = 0; n < Max(list_length(items[HOST]), list_length(items[HOSTADDR])); n++)
	{
		CedAddress *address = palloc(sizeof(CedAddress));

		for (int i = 0; i < FIELDS; i++)
			address->fields[i] = list_nth(items[i], Min(n, list_length(items[i]) - 1));
		addresses = lappend(addresses, address);
	}
	return addresses;
}

/* A name that is left for libpq to look up may lead anywhere. */
static bool
is_local(const CedAddress *address)
{
	const char *host = address->fields[HOST];

	if (address->fields[HOSTADDR][0] != '\0')
		return ced_tls_is_local(address->fields[HOSTADDR]);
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
ced_tls_plan(const CedEndpoint *endpoint, const List *addresses)
{
	CedTlsPlan plan = {.options = apply_addresses(addresses, endpoint->options)};
	ListCell *cell;

	addresses = list_addresses(plan.options);
	if (ced_endpoint_option(endpoint, "sslmode") != NULL)
		return (CedTlsPlan){.options = plan.options, .run = list_copy(addresses)};

	plan.stays_local = is_local(linitial(addresses));
	foreach(cell, addresses)
		if (plan.later == NIL && is_local(lfirst(cell)) == plan.stays_local)
			plan.run = lappend(plan.run, lfirst(cell));
		else
			plan.later = lappend(plan.later, lfirst(cell));
	Assert(plan.run != NIL);
	if (plan.later != NIL)
		plan.options = apply_addresses(plan.run, endpoint->options);
	if (!plan.stays_local)
		plan.options = lappend(
			plan.options,
			makeDefElem("sslmode", (Node *) makeString(mode_for_other_machines(plan.options)), -1));
	return plan;
}

/* libpq fills in defaults and respells addresses, so the closest match is the one. */
List *
ced_addresses_but_current(List *addresses, PGconn *conn)
{
	const char *current[FIELDS] = {PQhost(conn), PQhostaddr(conn), PQport(conn)};
	CedAddress *closest = NULL;
	int fewest = FIELDS + 1;
	ListCell *cell;

	foreach(cell, addresses)
	{
		CedAddress *address = lfirst(cell);
		int differences = 0;

		for (int i = 0; i < FIELDS; i++)
			differences +=
				address->fields[i][0] != '\0' && strcmp(address->fields[i], current[i]) != 0;
		if (differences < fewest)
		{
			closest = address;
			fewest = differences;
		}
	}
	return list_delete_ptr(list_copy(addresses), closest);
}
