/*
 * rebuild.c
 *		ced.rebuild(): creates the tables that a server's archives lack, and recovers all.
 */
#include "postgres.h"

#include "foreign/foreign.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "fleet/vet.h"
#include "format/damage.h"
#include "replica/ownership.h"
#include "replica/recover.h"
#include "replica/recreate.h"
#include "server/result.h"
#include "write/rollup_changes.h"

static CedReplica *
archive_at(Oid server, const char *path)
{
	CedReplica *archive = palloc(sizeof(CedReplica));

	*archive = (CedReplica){.link = ced_link_get(server, GetUserId()),
							.ref = ced_link_table_ref(InvalidOid, path),
							.owner = GetUserId()};
	archive->ref->archived = true;
	if (archive->link == NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("server \"%s\" has no cloud", GetForeignServer(server)->servername),
				errhint("Give it the cloud's address, and yourself a user mapping."));
	return archive;
}

static void
report_refusal(int level, CedRefusal refusal, const char *path)
{
	if (refusal.text != NULL)
		ereport(level, errcode(refusal.sqlstate),
				errmsg("could not rebuild \"%s\": %s", path, refusal.text));
}

static List *
archived_tables(Oid server)
{
	List *tables = NIL;
	ListCell *cell;

	foreach(cell, ced_all_tables())
		if (ced_is_archived_on(server, lfirst_oid(cell)))
			tables = lappend_oid(tables, lfirst_oid(cell));
	return tables;
}

/* A table may know its archive by another path, if one of the two has been renamed. */
static bool
has_table(Oid server, const CedSegmentSet *archive)
{
	ListCell *cell;

	if (OidIsValid(ced_shipment_holder(archive->version.lineage)))
		return true;
	foreach(cell, archived_tables(server))
	{
		const char *path = ced_table_parse_options(GetForeignTable(lfirst_oid(cell))->options).path;

		if (path != NULL && strcmp(path, archive->path) == 0)
			return true;
	}
	return false;
}

/* The user's archives below the prefix that have no table, as CedSegmentSets without segments. */
static List *
find_orphans(Oid server, const char *prefix)
{
	Ced__Survey question = CED__SURVEY__INIT;
	Ced__SurveyResult *below;
	List *orphans = NIL;

	question.below = true;
	report_refusal(ERROR, ced_replica_ask(archive_at(server, prefix), &question, &below), prefix);
	for (size_t i = 0; i < below->n_paths; i++)
	{
		const char *path = below->paths[i];
		CedSurvey *survey = palloc(sizeof(CedSurvey));
		CedRefusal refusal;

		ced_vet_path(path);
		if (!ced_path_matches(psprintf("%s.*", prefix), path))
			ced_damaged("the cloud's reply", "It has a path that was not asked for.");
		report_refusal(ERROR, ced_survey_description(archive_at(server, path), survey), path);
		survey->set.path = path;
		if (survey->set.version.token == 0 || has_table(server, &survey->set))
			continue;
		refusal = ced_ownership_check(GetUserId(), archive_at(server, path), survey);
		report_refusal(WARNING, refusal, path);
		if (refusal.text != NULL)
			continue;
		ced_recreate_complete(survey->set.description, path);
		orphans = lappend(orphans, &survey->set);
	}
	return orphans;
}

/* How many rollups lie between an archived table and the raw rows. */
static int
depth_of_archive(const CedSegmentSet *archive)
{
	int depth = 0;

	for (size_t i = 0; i < archive->description->n_declarations; i++)
		depth += archive->description->declarations[i]->source > 0;
	return depth;
}

static int
depth_of_table(Oid relid)
{
	int depth = 0;

	for (const CedRollup *rollup; (rollup = ced_rollup_find(relid, NULL)) != NULL; depth++)
		relid = rollup->source;
	return depth;
}

static void
name_the_archive(void *path)
{
	errcontext("rebuilding archive \"%s\"", (const char *) path);
}

/* Sources come first.  Of two archives whose tables had one name, the later gets it. */
static void
create_tables(CedRecreation *recreation, List *orphans)
{
	ListCell *cell;

	for (int depth = 0; orphans != NIL; depth++)
		foreach(cell, orphans)
		{
			const CedSegmentSet *archive = lfirst(cell);
			ErrorContextCallback context = {error_context_stack, name_the_archive,
											unconstify(char *, archive->path)};

			if (depth_of_archive(archive) > depth)
				continue;
			orphans = foreach_delete_current(orphans, cell);
			error_context_stack = &context;
			if (!has_table(recreation->server, archive))
				ced_recreate(recreation, archive->description, archive->path);
			error_context_stack = context.previous;
		}
}

static int
sources_first(const ListCell *a, const ListCell *b)
{
	int difference = depth_of_table(lfirst_oid(a)) - depth_of_table(lfirst_oid(b));

	return difference != 0 ? difference : list_oid_cmp(a, b);
}

static Oid
usable_server(const char *name)
{
	Oid server = get_foreign_server_oid(name, false);

	if (!ced_is_our_server(server))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is not a ced_fdw server", name));
	if (!DatumGetBool(OidFunctionCall2(F_HAS_SERVER_PRIVILEGE_OID_TEXT, ObjectIdGetDatum(server),
									   CStringGetTextDatum("USAGE"))))
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_FOREIGN_SERVER, name);
	if (ced_server_path(server) == NULL && archived_tables(server) == NIL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("server \"%s\" has no option \"path\", and no archived table", name),
				errhint("Set that option to the first levels of the archives' paths."));
	return server;
}

PG_FUNCTION_INFO_V1(ced_rebuild);

Datum
ced_rebuild(PG_FUNCTION_ARGS)
{
	CedRecreation recreation = {usable_server(NameStr(*PG_GETARG_NAME(0))), NIL, NIL};
	const char *prefix = ced_server_path(recreation.server);
	List *recoveries = NIL;
	List *tables;
	ListCell *table;
	ListCell *cell;

	PreventCommandIfReadOnly("ced.rebuild()");
	InitMaterializedSRF(fcinfo, 0);
	if (prefix != NULL)
		create_tables(&recreation, find_orphans(recreation.server, prefix));
	tables = archived_tables(recreation.server);
	list_sort(tables, sources_first);
	foreach(table, tables)
	{
		Oid relid = lfirst_oid(table);
		CedRecoveryCause cause = list_member_oid(recreation.described, relid)
									 ? CED_RECOVER_RECREATED
									 : CED_RECOVER_FOUND;

		recoveries = lappend(recoveries,
							 ced_owns_relation(relid) ? ced_recovery_prepare(relid, cause) : NULL);
	}
	ced_recreate_end(&recreation);
	forboth(table, tables, cell, recoveries)
	{
		CedRecovery *recovery = lfirst(cell);

		if (recovery == NULL)
			continue;
		ced_recovery_finish(recovery);
		ced_return_row(
			fcinfo,
			(Datum[]){ObjectIdGetDatum(lfirst_oid(table)),
					  CStringGetTextDatum(ced_recovery_path(recovery)),
					  Int64GetDatum(ced_count_rows(lfirst_oid(table), SnapshotSelf)),
					  BoolGetDatum(list_member_oid(recreation.created, lfirst_oid(table)))},
			(bool[4]){false});
	}
	return (Datum) 0;
}
