/*
 * archiving.c
 *		Fixes a table's path, and brings cold rows back before the table stops relying on the
 *		archive for them.
 *
 * A default is written into the table's options, so no later rename, dump or change of the
 * server can alter it.  A new path is only noted here; the archiver renames the archive.
 */
#include "postgres.h"

#include <math.h>

#include "foreign/foreign.h"
#include "nodes/makefuncs.h"
#include "utils/fmgrprotos.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "backup/restore.h"
#include "ddl/alter.h"
#include "ddl/archiving.h"
#include "store/shipment.h"
#include "upkeep/cap.h"
#include "upkeep/offload.h"

static void
fetch(const CedTable *table, List *segments)
{
	MemoryContext caller = MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "ced fetch", ALLOCSET_DEFAULT_SIZES));

	foreach_ptr(CedSegmentInfo, segment, segments)
	{
		ced_offload_move(table, segment,
						 ced_offload_download(ced_replica_of(table, true), segment));
		MemoryContextReset(CurrentMemoryContext);
	}
	MemoryContextDelete(MemoryContextSwitchTo(caller));
}

static bool
keeps_more(const Interval *now, const Interval *before)
{
	return before != NULL &&
		   (now == NULL || DatumGetBool(DirectFunctionCall2(interval_gt, PointerGetDatum(now),
															PointerGetDatum(before))));
}

static void
check_options(Relation rel, const CedTableOptions *now, const CedTableOptions *before)
{
	bool archives = now->sync == CED_SYNC_ARCHIVE;

	if (!archives && now->keep_local != NULL && before->sync == CED_SYNC_ARCHIVE)
		ced_alter_change_option(rel,
								makeDefElemExtended(NULL, "keep_local", NULL, DEFELEM_DROP, -1));
	else if (!archives && now->keep_local != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option \"keep_local\" needs option sync 'archive'"));
	if (archives && now->path != NULL && strchr(now->path, '*') != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the path of an archived table cannot have a *"));
	if (archives && now->retention != NULL && now->keep_local == NULL &&
		(before->sync != CED_SYNC_ARCHIVE || before->retention == NULL))
		ereport(WARNING, errmsg("option \"retention\" removes old rows from the archive too"),
				errhint("To take them only off this machine's disk, use option \"keep_local\"."));
}

/* As it was typed, the time may depend on the session's zone and style, or on the day. */
static void
fix_as_of(Relation rel, TimestampTz as_of)
{
	char *text = JsonEncodeDateTime(NULL, TimestampTzGetDatum(as_of), TIMESTAMPTZOID, &(int){0});

	ced_alter_change_option(
		rel, makeDefElemExtended(NULL, "as_of", (Node *) makeString(text), DEFELEM_SET, -1));
}

static void
add_option(Relation rel, char *name, const char *value)
{
	ced_alter_change_option(rel, makeDefElem(name, (Node *) makeString(pstrdup(value)), -1));
}

static char *
add_level(const char *path, const char *name)
{
	char *longer = psprintf("%s.%s", path, name);

	for (char *c = longer + strlen(path) + 1; (c = strpbrk(c, ".*")) != NULL;)
		*c = '_';
	return longer;
}

static bool
is_used_in_other_schema(const CedTable *table, const char *path)
{
	foreach_oid(relid, ced_all_tables())
	{
		const char *other = ced_table_parse_options(GetForeignTable(relid)->options).path;

		if (other != NULL && strcmp(other, path) == 0 &&
			get_rel_namespace(relid) != RelationGetNamespace(table->rel))
			return true;
	}
	return false;
}

/* Not from cluster_name, which many gateways have from their distribution. */
static const char *
default_path(const CedTable *table)
{
	const char *prefix = ced_server_path(table->server);
	const char *name = RelationGetRelationName(table->rel);

	if (prefix == NULL)
		return ced_table_default_path(table->rel, "");
	if (is_used_in_other_schema(table, add_level(prefix, name)))
		prefix = add_level(prefix, get_namespace_name(RelationGetNamespace(table->rel)));
	return add_level(prefix, name);
}

void
ced_archiving_apply_defaults(Relation rel)
{
	CedTable *table = ced_table_describe(rel);
	DefElem *sync = ced_option_find(GetForeignServer(table->server)->options, "sync");

	/* A dumped table has had its defaults.  One from release 0.2 may lack its path. */
	if (ced_is_restoring())
	{
		if (table->options.path == NULL && table->options.sync == CED_SYNC_ARCHIVE)
			add_option(rel, "path", ced_table_path(table));
		return;
	}
	if (table->options.paths != NULL)
		return;
	if (table->options.path == NULL && ced_server_path(table->server) != NULL)
		add_option(rel, "path", default_path(table));
	if (sync != NULL && ced_option_find(GetForeignTable(table->relid)->options, "sync") == NULL)
		ced_alter_change_option(rel, sync);
}

void
ced_archiving_options_changed(Relation rel, List *before)
{
	CedTable *table = ced_table_describe(rel);
	CedTableOptions old = ced_table_parse_options(before);
	CedSegmentSet shipment = ced_shipment_read(table);
	bool has_archive = shipment.version.token != 0;
	bool leaves;

	if (table->options.path == NULL && table->options.sync == CED_SYNC_ARCHIVE)
	{
		add_option(rel, "path", has_archive ? shipment.path : default_path(table));
		table = ced_table_describe(rel);
	}
	check_options(rel, &table->options, &old);
	if (table->options.as_of != DT_NOEND)
		fix_as_of(rel, table->options.as_of);
	if (table->options.paths != NULL && !ced_manifest_is_empty(table->relid))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("table \"%s\" has rows, and so cannot become a fleet table",
					   RelationGetRelationName(rel)));

	/* A copy of a gateway cannot rename the original's archive, and so begins its own. */
	leaves = has_archive && table->options.path != NULL &&
			 strcmp(table->options.path, old.path != NULL ? old.path : shipment.path) != 0 &&
			 !ced_shipment_owns_epoch(table->relid, shipment.version.epoch);
	if (old.sync == CED_SYNC_ARCHIVE && (leaves || table->options.sync != CED_SYNC_ARCHIVE))
	{
		table->options.keep_local = NULL;
		fetch(table, ced_offload_to_fetch(table, INFINITY));
	}
	else if (keeps_more(table->options.keep_local, old.keep_local))
		fetch(table, ced_offload_to_fetch(table, ced_cap_room(table)));
	if (!leaves)
		return;
	ereport(
		NOTICE, errmsg("archive \"%s\" stays on the cloud", shipment.path),
		errdetail(
			"This server is a copy of the one that writes it, so the table begins a new archive."),
		errhint("To rename the archive instead, run ced.recover() before changing the path."));
	ced_shipment_forget(table->relid);
}
