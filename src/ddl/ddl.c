/*
 * ddl.c
 *		Notes what a utility statement changes, and acts when it has finished.
 *
 * The object access hook sees each change wherever recursion or a cascade takes
 * it, and under the right lock, but too early for the new catalog rows to be
 * visible.  That is how we learn the old state of a column.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/objectaccess.h"
#include "catalog/partition.h"
#include "catalog/pg_attrdef.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_database.h"
#include "catalog/pg_foreign_server.h"
#include "catalog/pg_foreign_table.h"
#include "catalog/pg_inherits.h"
#include "commands/event_trigger.h"
#include "commands/extension.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "tcop/utility.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "backup/publication.h"
#include "compat.h"
#include "ddl/aliases.h"
#include "ddl/alter.h"
#include "ddl/archiving.h"
#include "ddl/databases.h"
#include "ddl/ddl.h"
#include "ddl/event_triggers.h"
#include "ddl/keys.h"
#include "ddl/retype.h"
#include "ddl/rollups.h"
#include "ddl/scope.h"
#include "server/background.h"
#include "store/fill.h"
#include "store/manifest.h"
#include "write/rollup_changes.h"

/* In the order in which they are dealt with */
typedef enum EventKind
{
	COLUMN_DROPPED,
	COLUMN_ADDED,
	COLUMN_CHANGED,
	DEFAULT_SET,
	DEFINITION_CHANGED,
	KEY_CHANGED,   /* perhaps */
	OWNER_CHANGED, /* likewise */
	OPTIONS_CHANGED,
	CONSTRAINT_CHANGED,
	PARTITION_ATTACHED,
	NUM_EVENT_KINDS
} EventKind;

typedef struct Event
{
	EventKind kind;
	Oid object;
	FormData_pg_attribute column; /* as it was; only the number, if it is new */
	List *key;					  /* as it was */
	List *options;				  /* likewise */
} Event;

typedef struct Statement
{
	Node *tree;
	List *events;
	CedRetype *retype;
} Statement;

typedef struct Call
{
	CedUtility utility;
	bool is_ours; /* see scope.h */
	bool is_step; /* of an outer statement, which takes its events */
} Call;

static Statement *statement = NULL;

static void
note(EventKind kind, Oid object, AttrNumber attnum)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	Event *event = palloc0(sizeof(Event));
	HeapTuple old = kind == COLUMN_DROPPED || kind == COLUMN_CHANGED
						? SearchSysCacheAttNum(object, attnum)
						: NULL;

	Assert(statement != NULL);
	event->kind = kind;
	event->object = object;
	event->column.attnum = attnum;
	if (kind == KEY_CHANGED)
		event->key = ced_keys_remember(object);
	if (kind == OPTIONS_CHANGED && !IsA(statement->tree, CreateForeignTableStmt))
		event->options = GetForeignTable(object)->options;
	if (old != NULL)
	{
		memcpy(&event->column, GETSTRUCT(old), ATTRIBUTE_FIXED_PART_SIZE);
		ReleaseSysCache(old);
	}
	if (old != NULL || kind != COLUMN_CHANGED)
		statement->events = lappend(statement->events, event);
	MemoryContextSwitchTo(caller);
}

static void
note_access(ObjectAccessType access, Oid class, Oid object, int column)
{
	if (class == RelationRelationId && column > 0)
		note(access == OAT_DROP ? COLUMN_DROPPED
								: (access == OAT_POST_CREATE ? COLUMN_ADDED : COLUMN_CHANGED),
			 object, (AttrNumber) column);
	if (((class == ForeignTableRelationId && access == OAT_POST_ALTER) ||
		 (class == RelationRelationId && access == OAT_DROP && column > 0)) &&
		ced_is_our_table(object))
		note(KEY_CHANGED, object, 0);
	if (access == OAT_DROP && column == 0)
		return;
	if (class == ForeignTableRelationId ||
		(class == RelationRelationId && IsA(statement->tree, CreateForeignTableStmt) &&
		 access == OAT_POST_CREATE))
		note(OPTIONS_CHANGED, object, 0);
	if ((class == RelationRelationId &&
		 (column > 0 || IsA(statement->tree, CreateForeignTableStmt))) ||
		class == ForeignTableRelationId)
		note(DEFINITION_CHANGED, object, 0);
	else if (class == ConstraintRelationId && IsA(statement->tree, AlterTableStmt))
		note(CONSTRAINT_CHANGED, object, 0);
	else if (class == AttrDefaultRelationId && access == OAT_POST_CREATE)
		note(DEFAULT_SET, object, (AttrNumber) column);
	else if (class == RelationRelationId && access == OAT_POST_ALTER && column == 0 &&
			 ced_is_our_table(object))
		note(OWNER_CHANGED, object, 0);
	else if (class == InheritsRelationId)
		note(PARTITION_ATTACHED, object, 0);
}

void
ced_ddl_object_access(ObjectAccessType access, Oid class, Oid object, int column, void *arg)
{
	bool drops_relation = access == OAT_DROP && class == RelationRelationId && column == 0;
	bool drops_ours = drops_relation && ced_is_our_table(object);

	if (drops_ours)
		ced_manifest_remove_all(object, true);
	if (drops_ours || (drops_relation && get_rel_relkind(object) == RELKIND_VIEW))
		ced_rollups_forget(object);
	if (access == OAT_POST_ALTER && class == ForeignServerRelationId)
	{
		ced_background_request_at_end(CED_TASK_MAINTAIN);
		ced_background_request_at_end(CED_TASK_ARCHIVE);
	}
	if (statement == NULL || IsBinaryUpgrade)
		return;
	if (access == OAT_POST_CREATE && class == DatabaseRelationId)
		ced_databases_check_template(statement->tree);
	else if (access == OAT_POST_CREATE || access == OAT_POST_ALTER || access == OAT_DROP)
		note_access(access, class, object, column);
}

static bool
sets_default_of(const Node *tree, const char *column)
{
	foreach_ptr(const AlterTableCmd, command,
				IsA(tree, AlterTableStmt) ? ((AlterTableStmt *) tree)->cmds : NIL)
		if ((command->subtype == AT_ColumnDefault || ced_sets_expression(command)) &&
			strcmp(command->name, column) == 0)
			return true;
	return false;
}

static void
handle_table_event(const Event *event, const Statement *finished)
{
	Relation rel = table_open(event->object, AccessShareLock);
	AttrNumber attnum = event->column.attnum;

	switch (event->kind)
	{
		case COLUMN_DROPPED:
			ced_alter_follow_column(rel, NameStr(event->column.attname), NULL);
			ced_fill_remove(event->object, attnum);
			break;
		case COLUMN_ADDED:
			ced_alter_column_added(
				rel, attnum,
				sets_default_of(finished->tree, get_attname(event->object, attnum, false)));
			break;
		case COLUMN_CHANGED:
			ced_alter_column_changed(rel, &event->column,
									 ced_retype_covers(finished->retype, event->object));
			break;
		case DEFAULT_SET:
			/* A change of type, too, stores the column's expression anew. */
			if (sets_default_of(finished->tree, get_attname(event->object, attnum, false)))
				ced_alter_default_set(rel, attnum);
			break;
		case KEY_CHANGED:
			ced_keys_validate(rel, event->key);
			break;
		case OPTIONS_CHANGED:
			if (IsA(finished->tree, CreateForeignTableStmt))
				ced_archiving_apply_defaults(rel);
			ced_archiving_options_changed(rel, event->options);
			break;
		case OWNER_CHANGED:
			ced_rollups_follow_owner(rel);
			break;
		case PARTITION_ATTACHED:
			ced_alter_validate_partition(rel);
			break;
		default:
			Assert(event->kind == DEFINITION_CHANGED);
			ced_alter_check_definition(rel);
			ced_background_request_at_end(CED_TASK_MAINTAIN);
			ced_background_request_at_end(CED_TASK_UPLOAD);
	}
	ced_background_request_at_end(CED_TASK_ARCHIVE);
	table_close(rel, NoLock);
}

static bool
adds_column(const Statement *finished, Oid relid, AttrNumber attnum)
{
	foreach_ptr(const Event, event, finished->events)
		if (event->kind == COLUMN_ADDED && event->object == relid && event->column.attnum == attnum)
			return true;
	return false;
}

/* A foreign table's constraint is a CHECK or, since PostgreSQL 18, a NOT NULL. */
static void
handle_constraint(Oid constraint, const Statement *finished)
{
	HeapTuple tuple = SearchSysCacheCopy1(CONSTROID, ObjectIdGetDatum(constraint));
	const FormData_pg_constraint *form =
		tuple != NULL ? (Form_pg_constraint) GETSTRUCT(tuple) : NULL;
	Relation rel;

	if (form == NULL || !form->convalidated || !ced_is_our_table(form->conrelid))
		return;
	rel = table_open(form->conrelid, AccessShareLock);
	if (form->contype == CONSTRAINT_CHECK)
		ced_alter_validate_check(rel, NameStr(form->conname));
	/* A new column's one value has been checked without a scan. */
	else if (!adds_column(finished, form->conrelid, ced_not_null_column(tuple)))
		ced_alter_validate_not_null(rel, ced_not_null_column(tuple));
	ced_background_request_at_end(CED_TASK_ARCHIVE);
	table_close(rel, NoLock);
}

/* A new partition takes its range away from the default partition. */
static void
handle_attachment(Oid child, const Statement *finished)
{
	List *tables;
	Oid sibling;

	if (!get_rel_relispartition(child) || get_rel_relkind(child) == RELKIND_INDEX ||
		get_rel_relkind(child) == RELKIND_PARTITIONED_INDEX)
		return;
	tables = ced_scope_tables_below(child);
	ced_publication_check_tables(tables);
	sibling = get_default_partition_oid(get_partition_parent(child, true));
	if (OidIsValid(sibling) && sibling != child)
		tables = list_concat(tables, ced_scope_tables_below(sibling));
	foreach_oid(relid, tables)
		handle_table_event(&(Event){.kind = PARTITION_ATTACHED, .object = relid}, finished);
}

/* A stored row value has one field for each column, in that column's type. */
static bool
changes_row_type(const Event *event)
{
	Oid type;
	int32 typmod;
	Oid collation;

	if (!OidIsValid(get_rel_type_id(event->object)))
		return false;
	if (event->kind != COLUMN_CHANGED)
		return event->kind == COLUMN_ADDED || event->kind == COLUMN_DROPPED;
	get_atttypetypmodcoll(event->object, event->column.attnum, &type, &typmod, &collation);
	return type != event->column.atttypid || typmod != event->column.atttypmod;
}

static void
handle_event(const Event *event, const Statement *finished)
{
	if (event->kind == CONSTRAINT_CHANGED)
		handle_constraint(event->object, finished);
	else if (event->kind == PARTITION_ATTACHED)
		handle_attachment(event->object, finished);
	else if (ced_is_our_table(event->object))
		handle_table_event(event, finished);

	if (changes_row_type(event))
	{
		ced_alter_check_type_unused(get_rel_type_id(event->object));
		ced_rollups_check_column(event->object, &event->column);
	}
}

/* Core checks a domain's new rules on heaps only. */
static Oid
type_with_new_meaning(const Node *tree)
{
	const AlterDomainStmt *domain = (AlterDomainStmt *) tree;

	if (IsA(tree, AlterDomainStmt) &&
		(domain->subtype == 'O' || domain->subtype == 'V' ||
		 (domain->subtype == 'C' && !castNode(Constraint, domain->def)->skip_validation)))
		return ced_scope_type(domain->typeName);
	return InvalidOid;
}

/* The other ways into a publication are new partitions: see handle_attachment(). */
static void
check_publications(const Node *tree)
{
	const AlterPublicationStmt *alter = (const AlterPublicationStmt *) tree;
	const AlterObjectSchemaStmt *move = (const AlterObjectSchemaStmt *) tree;
	const CreateForeignTableStmt *create = (const CreateForeignTableStmt *) tree;

	if (IsA(tree, CreatePublicationStmt))
		ced_publication_check(((const CreatePublicationStmt *) tree)->pubname);
	else if (IsA(tree, AlterPublicationStmt) && alter->pubobjects != NIL &&
			 alter->action != AP_DropObjects)
		ced_publication_check(alter->pubname);
	else if (IsA(tree, AlterObjectSchemaStmt) && move->relation != NULL)
		ced_publication_check_tables(ced_scope_tables_below(
			ced_scope_relation(makeRangeVar(move->newschema, move->relation->relname, -1))));
	else if (IsA(tree, CreateForeignTableStmt) && create->base.partbound == NULL)
		ced_publication_check_tables(
			ced_scope_tables_below(ced_scope_relation(create->base.relation)));
}

static void
finish_statement(const Statement *finished)
{
	Oid type = type_with_new_meaning(finished->tree);

	/* What we change from here on must not add to the events. */
	Assert(statement == NULL);
	check_publications(finished->tree);
	if ((finished->events == NIL && !OidIsValid(type) && finished->retype == NULL) ||
		!OidIsValid(get_extension_oid("ced_fdw", true)))
		return;
	CommandCounterIncrement();
	PushActiveSnapshot(GetTransactionSnapshot());
	if (OidIsValid(type))
		ced_alter_check_type_unused(type);
	for (EventKind kind = 0; kind < NUM_EVENT_KINDS; kind++)
	{
		if (kind == COLUMN_ADDED && finished->retype != NULL)
			ced_retype_rows(finished->retype);
		foreach_ptr(Event, event, finished->events)
			if (event->kind == kind)
				handle_event(event, finished);
	}
	if (finished->retype != NULL)
		ced_retype_end(finished->retype);
	PopActiveSnapshot();
}

/* These may commit on the way, which would free the events, and change no table themselves. */
static bool
runs_transactions(const Node *tree)
{
	return IsA(tree, CallStmt) || IsA(tree, DoStmt) || IsA(tree, VacuumStmt) ||
		   IsA(tree, ClusterStmt) || IsA(tree, IndexStmt) || IsA(tree, ReindexStmt) ||
		   IsA(tree, TransactionStmt) || (IsA(tree, DropStmt) && ((DropStmt *) tree)->concurrent) ||
		   (IsA(tree, AlterTableStmt) && list_length(((AlterTableStmt *) tree)->cmds) == 1 &&
			linitial_node(AlterTableCmd, ((AlterTableStmt *) tree)->cmds)->subtype ==
				AT_DetachPartition);
}

/* The table became ours while the statement waited, so core has fired the end triggers too early.
 */
static void
check_not_overtaken(const Statement *finished)
{
	const AlterTableStmt *alter = (const AlterTableStmt *) finished->tree;

	if (!IsA(alter, AlterTableStmt) || alter->objtype == OBJECT_TYPE)
		return;
	foreach_ptr(const Event, event, finished->events)
		if (event->kind == COLUMN_ADDED && ced_is_our_table(event->object) &&
			trackDroppedObjectsNeeded())
			ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
					errmsg("table \"%s\" was converted or attached concurrently",
						   get_rel_name(event->object)));
}

/* Core's part of a statement, with ours before and after it */
static void
run_watched(void *arg)
{
	const Call *call = arg;
	PlannedStmt *plan = call->is_ours ? copyObjectImpl(call->utility.plan) : call->utility.plan;
	Statement own = {plan->utilityStmt, NIL, NULL};
	Statement *outer = statement;
	const ObjectAddresses *dropped = NULL;
	const CedViewChange *view;

	statement = NULL;
	view = ced_rollups_before_view(own.tree);
	if (call->is_ours && !IsBinaryUpgrade)
	{
		ced_rollups_before(own.tree);
		own.retype = ced_retype_begin(plan, call->utility.text);
	}
	if (call->is_ours)
		dropped = ced_aliases_restate(own.tree);
	statement = call->is_step ? outer : &own;
	ced_utility_continue(&call->utility, plan);
	if (dropped != NULL)
		performMultipleDeletions(dropped, castNode(DropStmt, own.tree)->behavior, 0);
	statement = NULL;
	if (!call->is_ours)
		check_not_overtaken(&own);
	if (!IsBinaryUpgrade)
		finish_statement(&own);
	if (call->is_ours && !IsBinaryUpgrade)
		ced_rollups_after(own.tree);
	ced_rollups_after_view(view);
}

static void
run_statement(Call *call)
{
	Node *tree = call->utility.plan->utilityStmt;

	call->is_step = call->utility.context == PROCESS_UTILITY_SUBCOMMAND && statement != NULL &&
					!IsA(tree, CreateForeignTableStmt);
	if (runs_transactions(tree))
	{
		if (!call->is_step)
			statement = NULL;
		ced_utility_continue(&call->utility, call->utility.plan);
		return;
	}

	/* Where nothing may be written, core refuses all but COPY TO at once. */
	call->is_ours =
		(IsA(tree, CopyStmt) || !(XactReadOnly || IsInParallelMode())) && ced_scope_is_ours(tree);
	if (call->is_ours && ced_event_triggers_apply(tree, call->utility.context))
	{
		call->utility.context = PROCESS_UTILITY_SUBCOMMAND;
		ced_event_triggers_around(tree, run_watched, call);
	}
	else
		run_watched(call);
}

void
ced_ddl_utility(const CedUtility *utility)
{
	const Node *tree = utility->plan->utilityStmt;
	Statement *outer = statement;
	volatile bool drops_database = IsA(tree, DropdbStmt);

	ced_databases_before(tree);
	PG_TRY();
	{
		run_statement(&(Call){.utility = *utility});
	}
	PG_FINALLY();
	{
		statement = outer;
	}
	PG_END_TRY();
	if (drops_database)
		ced_background_database_dropped();
}
