/*
 * ping.c
 *		ced.ping(): tries a link, and says what to do if it does not work.
 */
#include "postgres.h"

#include <math.h>

#include "foreign/foreign.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"

#include "link/link.h"
#include "server/clock.h"
#include "server/result.h"
#include "store/table.h"

/* For a request that the cloud has answered with an error */
static const char *
hint_for_error(int sqlstate)
{
	switch (sqlstate)
	{
		case ERRCODE_UNDEFINED_SCHEMA:
		case ERRCODE_UNDEFINED_FUNCTION:
			return "On the cloud, run CREATE EXTENSION ced_fdw in the database that the option \"dbname\" names.";
		case ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE:
			return "On the cloud, add ced_fdw to shared_preload_libraries, and restart.";
		case ERRCODE_INSUFFICIENT_PRIVILEGE:
			return "On the cloud, the role needs ced.allow_edge(), USAGE on schema ced and EXECUTE on ced.serve().";
		case ERRCODE_FEATURE_NOT_SUPPORTED:
			return "Upgrade a cloud before its edges.";
		default:
			return NULL;
	}
}

/* libpq tells why it could not connect only in words, and those may be translated. */
static const char *
hint_for_connection(const char *error)
{
	static const struct
	{
		const char *phrase;
		const char *hint;
	} hints[] = {
		{"pg_hba.conf",
		 "On the cloud, allow this address, database and role in pg_hba.conf, and reload."},
		{"must ask for a password",
		 "On the cloud, use the method scram-sha-256 for this role in pg_hba.conf."},
		{"password", "Check \"user\" and \"password\" in the user mapping."},
		{"permission denied for database", "On the cloud, grant the role CONNECT on the database."},
		{"FATAL",
		 "Check \"dbname\" in the server's options and \"user\" in the user mapping, and read the cloud's log."},
		{"certificate",
		 "Check \"host\", \"sslmode\" and \"sslrootcert\" against the cloud's certificate."},
		{"SSL", "Check \"sslmode\" in the server's options, and the setting \"ssl\" on the cloud."},
		{"silent",
		 "Check \"host\", the route and any firewall. On a slow link, raise ced.cloud_timeout."}};

	for (size_t i = 0; i < lengthof(hints); i++)
		if (strstr(error, hints[i].phrase) != NULL)
			return hints[i].hint;
	return "Check \"host\" and \"port\" in the server's options, and that the cloud runs and has that address in listen_addresses.";
}

/* Asks about no segments, which changes nothing. */
static CedRelease
probe(CedLink *link)
{
	Ced__Probe nothing = CED__PROBE__INIT;
	Ced__Request request = CED__REQUEST__INIT;
	CedCall *call;
	CedRelease release;

	request.table = ced_link_table_ref(InvalidOid, "");
	request.body_case = CED__REQUEST__BODY_PROBE;
	request.probe = &nothing;
	call = ced_link_call(link, &request);
	if (ced_call_failure(call) != NULL)
	{
		int sqlstate = call->reply != NULL ? (int) call->reply->sqlstate : call->sqlstate;
		bool connected = sqlstate != 0 || call->reply != NULL;
		const char *hint = connected ? hint_for_error(sqlstate) : hint_for_connection(call->error);

		ereport(ERROR,
				errcode(connected ? ERRCODE_SQLSERVER_REJECTED_ESTABLISHMENT_OF_SQLCONNECTION
								  : ERRCODE_SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION),
				errmsg(connected ? "the cloud of server \"%s\" refused the request: %s"
								 : "could not connect to the cloud of server \"%s\": %s",
					   NameStr(ced_link_endpoint(link)->server_name), ced_call_failure(call)),
				hint != NULL ? errhint("%s", hint) : 0);
	}
	release = ced_reply_release(call->reply);
	ced_call_release(call);
	return release;
}

/* The link that the current user's tables on a server would have. */
static CedLink *
find_link(const char *name)
{
	const ForeignServer *server = GetForeignServerByName(name, false);
	CedLink *link;

	if (!DatumGetBool(DirectFunctionCall2(has_server_privilege_id,
										  ObjectIdGetDatum(server->serverid),
										  CStringGetTextDatum("USAGE"))))
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_FOREIGN_SERVER, name);
	if (!ced_is_our_server(server->serverid))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("server \"%s\" does not use ced_fdw", name));

	link = ced_link_get(server->serverid, GetUserId());
	if (link == NULL && ced_endpoint_server_options(server->serverid) == NIL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("server \"%s\" has no cloud", name),
				errhint("Give it the options \"host\" and \"dbname\" with ALTER SERVER."));
	if (link == NULL)
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
			errmsg("role \"%s\" has no user mapping for server \"%s\"",
				   GetUserNameFromId(GetUserId(), false), name),
			errhint(
				"Create one for the role that owns the tables, and call ced.ping() as that role."));
	return link;
}

PG_FUNCTION_INFO_V1(ced_ping);

Datum
ced_ping(PG_FUNCTION_ARGS)
{
	CedLink *link = find_link(NameStr(*PG_GETARG_NAME(0)));
	const char *role;
	CedRelease cloud;
	double start;
	double seconds;

	/* An open connection would hide a password or a rule that has changed since. */
	ced_link_hang_up(link);
	probe(link);

	start = ced_clock();
	cloud = probe(link);
	seconds = ced_clock() - start;

	role = ced_link_user(link);
	InitMaterializedSRF(fcinfo, 0);
	ced_return_row(fcinfo,
				   (Datum[]){CStringGetTextDatum(cloud.version),
							 CStringGetTextDatum(role != NULL ? role : ""),
							 Float8GetDatum(rint(seconds * 1e6) / 1e3)},
				   (bool[]){false, role == NULL, false});
	return (Datum) 0;
}
