/*
 * addresses.c
 *		Converts between addresses and libpq's three parallel lists.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "nodes/makefuncs.h"

#include "link/addresses.h"

#define FIELDS 3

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

List *
ced_addresses_apply(const List *addresses, const List *options)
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

/* libpq has checked that each list has one item for each address, or one for all. */
static List *
list_addresses(PGconn *conn)
{
	PQconninfoOption *options = PQconninfo(conn);
	List *items[FIELDS] = {NIL};
	List *addresses = NIL;

	for (PQconninfoOption *option = options; option != NULL && option->keyword != NULL; option++)
		for (int i = 0; i < FIELDS; i++)
			if (strcmp(option->keyword, keywords[i]) == 0)
				for (char *rest = pstrdup(option->val != NULL ? option->val : ""); rest != NULL;)
					items[i] = lappend(items[i], strsep(&rest, ","));
	PQconninfoFree(options);

	for (int n = 0; n < Max(list_length(items[0]), list_length(items[1])); n++)
	{
		CedAddress *address = palloc(sizeof(CedAddress));

		for (int i = 0; i < FIELDS; i++)
			address->fields[i] = list_nth(items[i], Min(n, list_length(items[i]) - 1));
		addresses = lappend(addresses, address);
	}
	return addresses;
}

/* libpq fills in defaults and respells addresses, so the closest match is the one. */
List *
ced_addresses_but_current(PGconn *conn)
{
	const char *current[FIELDS] = {PQhost(conn), PQhostaddr(conn), PQport(conn)};
	List *addresses = list_addresses(conn);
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
	return list_delete_ptr(addresses, closest);
}
