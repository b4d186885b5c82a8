/*
 * endpoint.c
 *		The options of servers and user mappings, under postgres_fdw's rules.
 */
#include "postgres.h"

#include "commands/defrem.h"
#include "common/hashfn.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "link/endpoint.h"

#define PASSWORD_REQUIRED "password_required"

static bool
is_one_of(const char *name, const char *const *names)
{
	for (; *names != NULL; names++)
		if (strcmp(name, *names) == 0)
			return true;
	return false;
}

static bool
is_certificate_option(const char *name)
{
	return is_one_of(name, (const char *[]){"sslcert", "sslkey", NULL});
}

static bool
belongs_in(const PQconninfoOption *option, bool mapping)
{
	/* A service file could name a host, which libpq would look up without a deadline. */
	static const char *const reserved[] = {"client_encoding", "fallback_application_name",
										   "service", NULL};
	bool personal = strcmp(option->keyword, "user") == 0 || strchr(option->dispchar, '*') != NULL;

	if (strchr(option->dispchar, 'D') != NULL || is_one_of(option->keyword, reserved) ||
		strncmp(option->keyword, "oauth_", strlen("oauth_")) == 0)
		return false;
	return personal == mapping || is_certificate_option(option->keyword);
}

const PQconninfoOption *
ced_libpq_defaults(void)
{
	static PQconninfoOption *known = NULL;

	if (known == NULL && (known = PQconndefaults()) == NULL)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("could not list libpq's options"));
	return known;
}

List *
ced_endpoint_option_names(bool mapping)
{
	List *names = mapping ? list_make1(PASSWORD_REQUIRED) : NIL;

	for (const PQconninfoOption *option = ced_libpq_defaults(); option->keyword != NULL; option++)
		if (belongs_in(option, mapping))
			names = lappend(names, option->keyword);
	return names;
}

static void
check_ports(const char *value)
{
	List *ports;
	ListCell *cell;
	bool valid = SplitGUCList(pstrdup(value), ',', &ports);

	foreach(cell, ports)
	{
		char *end;
		long port = strtol(lfirst(cell), &end, 10);

		valid &= *end == '\0' && port >= 1 && port <= PG_UINT16_MAX;
	}
	if (!valid)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid value for option \"port\": \"%s\"", value),
				errhint("Valid values are 1 to 65535."));
}

void
ced_endpoint_check_option(DefElem *option, bool mapping)
{
	static const char *const ssl_modes[] = {"disable",	 "allow",		"prefer", "require",
											"verify-ca", "verify-full", NULL};
	const char *name = option->defname;
	bool lends_identity = strcmp(name, PASSWORD_REQUIRED) == 0
							  ? !defGetBoolean(option)
							  : mapping && is_certificate_option(name);

	if (lends_identity && !superuser())
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied to set option \"%s\"", name),
				errhint("Only a superuser may create or alter a user mapping with this option."));
	if (strcmp(name, "port") == 0)
		check_ports(defGetString(option));
	if (strcmp(name, "sslmode") == 0 && !is_one_of(defGetString(option), ssl_modes))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("invalid value for option \"sslmode\": \"%s\"", defGetString(option)),
			errhint("Valid values are: disable, allow, prefer, require, verify-ca, verify-full."));
}

static bool
has_mapping(Oid server, Oid user)
{
	return SearchSysCacheExists2(USERMAPPINGUSERSERVER, ObjectIdGetDatum(user),
								 ObjectIdGetDatum(server));
}

bool
ced_endpoint_is_own(Oid server, Oid owner)
{
	return has_mapping(server, owner);
}

static uint32
hash_string(uint32 hash, const char *text)
{
	return hash_combine(hash, hash_bytes((const unsigned char *) text, (int) strlen(text)));
}

List *
ced_endpoint_server_options(Oid server)
{
	List *options = NIL;
	ListCell *cell;

	foreach(cell, GetForeignServer(server)->options)
		if (!is_one_of(lfirst_node(DefElem, cell)->defname,
					   (const char *[]){"path", "sync", "max_size", NULL}))
			options = lappend(options, lfirst(cell));
	return options;
}

CedEndpoint *
ced_endpoint_find(Oid server, Oid owner)
{
	List *options = ced_endpoint_server_options(server);
	UserMapping *mapping;
	CedEndpoint *endpoint;
	ListCell *cell;
	uint32 hash = 0;

	if (options == NIL || !(has_mapping(server, owner) || has_mapping(server, InvalidOid)))
		return NULL;
	mapping = GetUserMapping(owner, server);
	endpoint = palloc0(sizeof(CedEndpoint));
	namestrcpy(&endpoint->server_name, GetForeignServer(server)->servername);
	endpoint->password_required = !superuser_arg(owner);
	foreach(cell, list_concat(options, mapping->options))
	{
		DefElem *option = lfirst_node(DefElem, cell);

		if (strcmp(option->defname, PASSWORD_REQUIRED) == 0)
			endpoint->password_required &= defGetBoolean(option);
		else
			endpoint->options = lappend(endpoint->options, option);
		hash = hash_string(hash_string(hash, option->defname), defGetString(option));
	}

	/* A superuser's connection must never serve an owner who needs a password. */
	endpoint->id =
		(CedLinkId){MyDatabaseId, server, mapping->umid, hash * 2 + endpoint->password_required};
	return endpoint;
}

bool
ced_endpoint_supersedes(const CedEndpoint *endpoint, const CedEndpoint *old)
{
	return old->id.mapping == endpoint->id.mapping &&
		   old->id.fingerprint / 2 != endpoint->id.fingerprint / 2;
}

const char *
ced_endpoint_option(const CedEndpoint *endpoint, const char *name)
{
	ListCell *cell;

	foreach(cell, endpoint->options)
		if (strcmp(lfirst_node(DefElem, cell)->defname, name) == 0)
			return defGetString(lfirst(cell));
	return NULL;
}
