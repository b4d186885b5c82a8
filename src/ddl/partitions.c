/*
 * partitions.c
 *		Detaches partitions, alters them, and attaches them again.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/partition.h"
#include "catalog/pg_class.h"
#include "commands/trigger.h"
#include "nodes/makefuncs.h"
#include "parser/parser.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "ddl/event_triggers.h"
#include "ddl/partitions.h"
#include "server/sql.h"

/* On a partition alone, other commands would not do what they do through its parent. */
static void
check_commands(const AlterTableStmt *alter, Oid relid)
{
	if (!get_rel_relispartition(relid))
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg(
				"cannot apply USING to ced_fdw table \"%s\" and to its relatives of other kinds at once",
				get_rel_name(relid)),
			errhint("Part them with NO INHERIT, alter each, and join them with INHERIT."));
	foreach_ptr(const AlterTableCmd, command, alter->cmds)
	{
		AlterTableType type = command->subtype;

		if (type != AT_AlterColumnType && type != AT_ColumnDefault && type != AT_SetNotNull &&
			type != AT_DropNotNull)
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg(
					"cannot combine USING with this command, because of ced_fdw partition \"%s\"",
					get_rel_name(relid)),
				errhint("Change the type in a statement of its own."));
	}
}

static void
run_command(const char *text)
{
	PlannedStmt *plan = makeNode(PlannedStmt);

	plan->commandType = CMD_UTILITY;
	plan->utilityStmt = linitial_node(RawStmt, raw_parser(text, RAW_PARSE_DEFAULT))->stmt;
	ced_event_triggers_hide(plan, text);
}

/* The commands that attach the partition as it is now.  Its bound must read back the same. */
static List *
describe_attachment(Oid relid)
{
	static const char *const firing[] = {[TRIGGER_DISABLED] = "DISABLE",
										 [TRIGGER_FIRES_ON_ORIGIN] = "ENABLE",
										 [TRIGGER_FIRES_ALWAYS] = "ENABLE ALWAYS",
										 [TRIGGER_FIRES_ON_REPLICA] = "ENABLE REPLICA"};
	Relation rel = table_open(relid, NoLock);
	bool isnull;
	Datum bound = SysCacheGetAttr(RELOID, SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid)),
								  Anum_pg_class_relpartbound, &isnull);
	int settings = NewGUCNestLevel();
	List *commands;

	set_config_option("datestyle", "ISO", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0,
					  false);
	set_config_option("intervalstyle", "postgres", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE,
					  true, 0, false);
	set_config_option("extra_float_digits", "3", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true,
					  0, false);
	commands = list_make1(psprintf(
		"ALTER TABLE %s ATTACH PARTITION %s %s",
		ced_quoted_relation(get_partition_parent(relid, false)), ced_quoted_relation(relid),
		TextDatumGetCString(
			OidFunctionCall2(F_PG_GET_EXPR_PG_NODE_TREE_OID, bound, ObjectIdGetDatum(relid)))));
	AtEOXact_GUC(true, settings);

	for (int i = 0; rel->trigdesc != NULL && i < rel->trigdesc->numtriggers; i++)
	{
		const Trigger *trigger = &rel->trigdesc->triggers[i];

		if (trigger->tgisclone && !trigger->tgisinternal)
			commands = lappend(commands,
							   psprintf("ALTER TABLE %s %s TRIGGER %s", ced_quoted_relation(relid),
										firing[(int) trigger->tgenabled],
										quote_identifier(trigger->tgname)));
	}
	table_close(rel, NoLock);
	return commands;
}

List *
ced_partitions_alter_apart(List *relids, const PlannedStmt *plan, const char *text)
{
	PlannedStmt *own = copyObjectImpl(plan);
	AlterTableStmt *alter = (AlterTableStmt *) own->utilityStmt;
	List *detached = NIL;

	foreach_oid(relid, relids)
	{
		check_commands(alter, relid);
		detached = list_concat(detached, describe_attachment(relid));
		run_command(psprintf("ALTER TABLE %s DETACH PARTITION %s",
							 ced_quoted_relation(get_partition_parent(relid, false)),
							 ced_quoted_relation(relid)));
		alter->relation =
			makeRangeVar(get_namespace_name(get_rel_namespace(relid)), get_rel_name(relid), -1);
		ced_event_triggers_hide(own, text);
	}
	return detached;
}

void
ced_partitions_attach(List *detached)
{
	foreach_ptr(char, command, detached)
		run_command(command);
}

void
ced_partitions_lock_ancestors(Oid relid)
{
	List *ancestors = get_rel_relispartition(relid) ? get_partition_ancestors(relid) : NIL;

	for (int i = list_length(ancestors); i > 0; i--)
		LockRelationOid(list_nth_oid(ancestors, i - 1), AccessExclusiveLock);
}
